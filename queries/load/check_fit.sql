-- What is stored, but no longer fits after a change of the model or of an instance's class.
-- Reads:   instance, link, property, and the model's tables
-- Returns: (instance, message), one row per fault
WITH named AS (SELECT *, instance_name(naming, class, id) AS name FROM instance),
linked AS (
    SELECT i.instance, i.name, i.class, link.slot, link.target, slot.target AS wanted, slot.multiple
    FROM link JOIN named AS i USING (instance) LEFT JOIN slot USING (class, slot)
    WHERE NOT derived
)
SELECT min(instance), format('the model has no class {}, of which {} instances are stored', class, count(*))
FROM instance ANTI JOIN (FROM class WHERE NOT interface) USING (class) WHERE naming <> 'atom' GROUP BY class
UNION ALL
SELECT min(instance), format('{} and {} would have one id within {}', min(name), max(name), family)
FROM named JOIN class USING (class) GROUP BY family, id HAVING count(*) > 1
UNION ALL
SELECT min(instance), format('{} has no slot {}, in which {} links are stored', class, slot, count(*))
FROM linked SEMI JOIN class USING (class) WHERE wanted IS NULL GROUP BY class, slot
UNION ALL
SELECT instance, format('{}.{} is a single slot, but holds {} instances', name, slot, count(*))
FROM linked WHERE NOT multiple GROUP BY instance, name, slot HAVING count(*) > 1
UNION ALL
SELECT l.instance, format('{}.{} needs a {}, but holds {}', l.name, slot, wanted, t.name)
FROM linked AS l JOIN named AS t ON t.instance = l.target
ANTI JOIN lineage ON lineage.class = t.class AND lineage.ancestor = wanted
WHERE wanted IS NOT NULL
UNION ALL
SELECT instance, format('the {} parameter {} of {} is stored as ''{}''', kind, p.name, i.name, value)
FROM property AS p JOIN named AS i USING (instance)
JOIN parameter ON parameter.class = i.class AND parameter.name = p.name
WHERE kind <> 'date' AND (as_number(value) IS NULL OR (kind = 'int' AND as_number(value) % 1 <> 0))
UNION ALL
SELECT min(instance), format('{}.{} is an aggregate, for which {} values are stored', class, name, count(*))
FROM property JOIN instance USING (instance) SEMI JOIN number_aggregate USING (class, name) GROUP BY class, name
UNION ALL
SELECT 0, format('the rule {} fills {}.{}, which the model no longer has', origin, class, slot)
FROM rule ANTI JOIN slot USING (class, slot)
ORDER BY 1, 2
LIMIT 11;
