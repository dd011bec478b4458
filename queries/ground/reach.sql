-- Follow every slot chain of the model from every affected instance, in one recursion over the links.
-- Reads:   chain, definition, attribute, affected, link
-- Writes:  reach(instance, route, target), one row per instance that a route leads to
-- Params:  $deep, whether some chain has several slots
CREATE OR REPLACE TEMP TABLE reach AS
WITH RECURSIVE route AS (
    SELECT DISTINCT class, route, split_part(route, '.', 1) AS slot
    FROM chain JOIN definition USING (definition) JOIN attribute USING (attribute)
    WHERE route <> ''
),
walk(instance, route, depth, target) AS (
    SELECT instance, route, 1, target FROM link JOIN affected USING (instance) JOIN route USING (class, slot)
    UNION  -- chains are sets: an instance reached by two paths counts once
    SELECT walk.instance, route, depth + 1, link.target
    FROM walk JOIN link ON link.instance = walk.target AND link.slot = split_part(route, '.', depth + 1)
    WHERE split_part(route, '.', depth + 1) <> '' AND $deep
)
SELECT instance, route, target FROM walk WHERE split_part(route, '.', depth + 1) = '';
