-- Which attributes can depend on which, through any subclass. Without a cycle here, instances can have none.
-- Reads:   chain, definition, attribute, slot, lineage
-- Returns: (child, parent), as attribute numbers
WITH RECURSIVE walk(child, route, name, depth, class) AS (
    SELECT attribute, route, chain.name, 1, class
    FROM chain JOIN definition USING (definition) JOIN attribute USING (attribute) WHERE NOT previous
    UNION
    SELECT child, route, name, depth + 1, lineage.class
    FROM walk
    JOIN slot ON slot.class = walk.class AND slot.slot = split_part(route, '.', depth)
    JOIN lineage ON lineage.ancestor = slot.target
)
SELECT DISTINCT child, attribute AS parent
FROM walk JOIN attribute USING (class, name)
WHERE split_part(route, '.', depth) = '';
