-- The members of the class $cls, and the properties of its instances, in the order of the columns of its view.
-- Returns: (name, role, defaults), where the role is slot, slots, int, real, property or attribute, and a parameter
--          has its default by class
WITH ours AS (SELECT class FROM lineage WHERE ancestor = $cls),
declared AS (
    SELECT slot AS name, CASE WHEN multiple THEN 'slots' ELSE 'slot' END AS role, NULL AS defaults, 0 AS part, rowid AS rank
    FROM slot WHERE class = $cls
    UNION ALL
    SELECT name, replace(kind, 'date', 'property'), (SELECT map(list(class), list(default_value)) FROM parameter SEMI JOIN ours USING (class) WHERE name = p.name), 1, rowid
    FROM parameter AS p WHERE class = $cls
    UNION ALL
    SELECT name, 'attribute', NULL, 3, position FROM attribute WHERE class = $cls AND attribute.role <> 'factor'
)
SELECT name, role, defaults FROM (
    FROM declared
    UNION ALL
    SELECT name, CASE WHEN bool_or(kind = 'date') THEN 'property' ELSE 'real' END, map(list(class), list(default_value)), 2, 0  -- the parameters of subclasses
    FROM parameter SEMI JOIN ours USING (class) ANTI JOIN declared USING (name) GROUP BY name
    UNION ALL
    SELECT DISTINCT name, 'property', NULL, 2, 0
    FROM property JOIN instance USING (instance) SEMI JOIN ours USING (class) ANTI JOIN declared USING (name)
    WHERE name NOT IN (SELECT name FROM parameter SEMI JOIN ours USING (class))
)
ORDER BY part, rank, name;
