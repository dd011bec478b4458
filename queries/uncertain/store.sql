-- Replace the candidates of the slots that the rows speak of. `link` gets the likeliest one of a single slot, and all
-- those of a multiple slot, so that chains can be followed as in any model before the others are added.
-- Reads:   stated_candidate, restated_slot
-- Writes:  candidate, link
-- Returns: (added, changed, removed)
CREATE OR REPLACE TEMP TABLE old_candidate AS
SELECT instance, slot, target, probability FROM candidate SEMI JOIN restated_slot USING (instance, slot)
UNION ALL
SELECT instance, slot, target, NULL FROM link SEMI JOIN restated_slot USING (instance, slot) ANTI JOIN candidate USING (instance, slot, target)
WHERE NOT derived;

DELETE FROM candidate USING restated_slot AS r WHERE r.instance = candidate.instance AND r.slot = candidate.slot;
DELETE FROM link USING restated_slot AS r WHERE r.instance = link.instance AND r.slot = link.slot AND NOT derived;
INSERT INTO candidate
SELECT instance, slot, target, probability FROM stated_candidate WHERE target IS NOT NULL AND probability IS NOT NULL ORDER BY ALL;
INSERT INTO link BY NAME
SELECT instance, slot, target, false AS derived FROM stated_candidate WHERE target IS NOT NULL
QUALIFY multiple OR row_number() OVER (PARTITION BY instance, slot ORDER BY probability DESC, target) = 1
ORDER BY ALL;

SELECT count(*) FILTER (old.instance IS NULL), count(*) FILTER (old.instance = new.instance), count(*) FILTER (new.instance IS NULL)
FROM (FROM stated_candidate WHERE target IS NOT NULL) AS new FULL JOIN old_candidate AS old USING (instance, slot, target)
WHERE old.instance IS NULL OR new.instance IS NULL OR old.probability IS DISTINCT FROM new.probability;
