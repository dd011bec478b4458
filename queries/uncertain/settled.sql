-- Drop the candidates of the slots that rows now make certain, or clear.
-- Reads:   pointer, link_change, restated_slot(instance, slot)
-- Writes:  settled(instance, slot), candidate, link_change
-- Returns: the number of slots that have become certain with the link that was the likeliest
DELETE FROM link_change USING restated_slot AS r WHERE r.instance = link_change.instance AND r.slot = link_change.slot;
CREATE OR REPLACE TEMP TABLE settled AS
SELECT DISTINCT instance, slot FROM candidate ANTI JOIN restated_slot USING (instance, slot)
SEMI JOIN (SELECT instance, slot FROM pointer UNION ALL SELECT instance, slot FROM link_change) USING (instance, slot);
DELETE FROM candidate USING settled WHERE settled.instance = candidate.instance AND settled.slot = candidate.slot;
SELECT count(*) FROM settled ANTI JOIN link_change USING (instance, slot);
