-- Make the attributes of `derived(attribute)` those that rules define, and empty the list of gates.
-- Writes:  attribute.role, gate, prmkb.rules_revision
UPDATE attribute SET role = CASE WHEN attribute IN (FROM derived) THEN 'derived' ELSE 'free' END
WHERE role IN ('free', 'derived');
DELETE FROM gate;
UPDATE prmkb SET rules_revision = (random() * 1e18)::BIGINT;
