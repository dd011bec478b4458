-- One ground variable per affected instance and attribute, with the table that applies to it, and its arcs.
-- Reads:   placed(instance, first_variable, component), affected, fallback, reach, and the model's tables
-- Writes:  placement, variable, arc
INSERT INTO placement
SELECT instance, class, first_variable, component FROM placed JOIN affected USING (instance) ORDER BY instance;

INSERT INTO variable
WITH usual AS (
    SELECT class, attribute, position, min(definition) FILTER (NOT initial) AS later, min(definition) FILTER (initial) AS first
    FROM attribute JOIN definition USING (attribute) GROUP BY ALL
),
unusual AS (
    SELECT instance, attribute, min(definition) FILTER (NOT initial) AS later, min(definition) FILTER (initial) AS first
    FROM fallback GROUP BY ALL
)
SELECT
    first_variable + position AS variable, component, instance, attribute,
    coalesce(unusual.later, usual.later) AS cpt, coalesce(unusual.first, usual.first, cpt), NULL
FROM placed JOIN affected USING (instance) JOIN usual USING (class) LEFT JOIN unusual USING (instance, attribute)
ORDER BY component, variable;

INSERT INTO arc
WITH fresh AS (FROM variable SEMI JOIN affected USING (instance)),
used AS (
    SELECT component, variable AS child, instance, cpt AS definition FROM fresh
    UNION ALL
    SELECT component, variable, instance, first_cpt FROM fresh WHERE first_cpt <> cpt
),
followed AS (
    SELECT component, child, chain, name, type, coalesce(target, instance) AS instance
    FROM used JOIN chain USING (definition) LEFT JOIN reach USING (instance, route)
    WHERE route = '' OR target IS NOT NULL
)
SELECT f.component, child, chain, first_variable + a.position AS parent, coalesce(conversion, -1)
FROM followed AS f
JOIN placement USING (instance)
JOIN attribute AS a USING (class, name)
LEFT JOIN conversion AS c ON c.type = a.type AND c.ancestor = f.type
ORDER BY ALL;
