-- The parents of every ground variable, and the inputs of every aggregate.
-- Reads:   variable, cpt, chain, reach, placement, attribute, conversion
-- Writes:  arc
DELETE FROM arc;

INSERT INTO arc
WITH wanted AS (
    SELECT component, variable AS child, instance, position, route, name, type
    FROM variable JOIN cpt USING (cpt) JOIN chain USING (definition)
),
followed AS (
    SELECT component, child, position, name, type, coalesce(target, instance) AS instance
    FROM wanted LEFT JOIN reach USING (instance, route)
    WHERE route = '' OR target IS NOT NULL
)
SELECT f.component, child, f.position, first_variable + a.position AS parent, coalesce(conversion, -1)
FROM followed AS f
JOIN placement USING (instance)
JOIN attribute AS a USING (class, name)
LEFT JOIN conversion AS c ON c.type = a.type AND c.ancestor = f.type
ORDER BY ALL;
