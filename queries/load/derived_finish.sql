-- Find the change from the stored derived links to the new ones, and the faults.
-- Reads:   derived_link, link, slot, rule
-- Writes:  link_change
-- Returns: (instance, message, hint), one row per fault
CREATE OR REPLACE TEMP TABLE link_change AS
WITH old AS (SELECT instance, slot, target FROM old_link WHERE NOT kept)
SELECT *, true AS derived, true AS added FROM derived_link ANTI JOIN old USING (instance, slot, target)
UNION ALL
SELECT *, true, false FROM old ANTI JOIN derived_link USING (instance, slot, target);

DROP VIEW temp.instances;
DROP VIEW temp.links;
DROP VIEW temp.properties;

WITH filler AS (
    SELECT class, slot, 'the inverse of ' || inverse AS how FROM slot WHERE inverse IS NOT NULL
    UNION ALL
    SELECT lineage.class, slot, 'the rule ' || origin FROM rule JOIN lineage ON ancestor = rule.class
    UNION ALL
    SELECT class, slot, 'the rules of ' || min(origin) FROM datalog_slot GROUP BY class, slot
)
SELECT 0, format('{}.{} is filled by {}', class, slot, string_agg(how, ' and by ' ORDER BY how)), 'keep one of them.'
FROM filler GROUP BY class, slot HAVING count(*) > 1
UNION ALL
SELECT
    min(instance), format('{}.{} is filled by {}, and by a table too', class, slot, how),
    'keep one of them; an empty cell in the table clears a link.'
FROM link JOIN instance USING (instance) JOIN filler USING (class, slot) WHERE NOT derived GROUP BY class, slot, how
UNION ALL
SELECT
    instance,
    format('{}.{} is a single slot, but {} gives it {} instances', instance_name(naming, class, id), slot, how, count(*)),
    'declare it as a multiple slot, or change the links.'
FROM derived_link JOIN instance USING (instance) JOIN slot USING (class, slot) JOIN filler USING (class, slot)
WHERE NOT multiple GROUP BY instance, naming, class, id, slot, how HAVING count(*) > 1
ORDER BY 1, 2
LIMIT 11;
