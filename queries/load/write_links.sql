-- Replace the links of each slot that a cell mentions, and of every slot of an instance that a system declares.
-- Reads:   pointer, declared
-- Returns: (added, changed, removed)
CREATE OR REPLACE TEMP TABLE link_change AS
WITH new AS (SELECT DISTINCT instance, slot, target FROM pointer WHERE target IS NOT NULL),
old AS (
    FROM link
    WHERE (instance, slot) IN (SELECT instance, slot FROM pointer)
        OR instance IN (SELECT instance FROM declared WHERE naming = 'system')
)
SELECT *, true AS added FROM new ANTI JOIN old USING (instance, slot, target)
UNION ALL
SELECT *, false FROM old ANTI JOIN new USING (instance, slot, target);

DELETE FROM link USING link_change AS c
WHERE NOT c.added AND c.instance = link.instance AND c.slot = link.slot AND c.target = link.target;
INSERT INTO link SELECT instance, slot, target FROM link_change WHERE added ORDER BY ALL;

SELECT count(*) FILTER (added), 0, count(*) FILTER (NOT added) FROM link_change;
