-- Candidates may cast doubt on a certain link. If they rule it out, they change it at all steps.
-- Reads:   old_candidate, stated_candidate
-- Writes:  rewritten
INSERT INTO rewritten
SELECT instance, slot, target FROM (FROM old_candidate WHERE probability IS NULL)
ANTI JOIN (FROM stated_candidate WHERE coalesce(probability, 1) > 0) USING (instance, slot, target);
