-- Store learned effects in place of earlier ones.
-- Reads:   new(definition, effects), where the definition is the attribute's first
-- Writes:  learned_effects
DELETE FROM learned_effects WHERE (class, name) IN (
    SELECT declarer, name FROM attribute JOIN definition USING (attribute) SEMI JOIN new USING (definition)
);
INSERT INTO learned_effects
SELECT declarer, name, digest, effects::VARCHAR FROM new JOIN definition USING (definition) JOIN attribute USING (attribute);
