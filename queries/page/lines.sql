-- The lines of the map: the instances that join two others, and all further links.
-- Params:  $cls, $first and $second: the classes whose instances are lines, each with its two slots
-- Returns: (one, other, carrier), where the carrier is the instance that the line stands for, or -1
WITH joining AS (SELECT unnest($cls::VARCHAR[]) AS class, unnest($first::VARCHAR[]) AS a, unnest($second::VARCHAR[]) AS b),
carried AS (
    SELECT min(target) FILTER (slot = a) AS one, min(target) FILTER (slot = b) AS other, instance
    FROM link JOIN instance USING (instance) JOIN joining USING (class)
    GROUP BY instance HAVING one <> other
)
FROM carried
UNION
SELECT least(link.instance, link.target), greatest(link.instance, link.target), -1
FROM link JOIN instance USING (instance) JOIN slot USING (class, slot)
-- A slot that a rule fills with many targets, such as all that lies upstream, would hide the network.
WHERE NOT (derived AND multiple) AND link.instance NOT IN (SELECT instance FROM carried)
    AND link.target NOT IN (SELECT instance FROM carried)
ORDER BY ALL;
