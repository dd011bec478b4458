-- Where a table's chain meets an unset slot, find the first table of that attribute that can be grounded.
-- Reads:   chain, definition, attribute, affected, route, reach
-- Writes:  fallback(instance, attribute, initial, definition); definition is NULL where no table can
-- Params:  $most, the faults to list
-- Returns: (instance, message), one row per variable without a table
CREATE OR REPLACE TEMP TABLE fallback AS
WITH need AS (
    SELECT DISTINCT a.class, attribute, initial, definition, r.route, slots
    FROM chain JOIN definition USING (definition) JOIN attribute AS a USING (attribute)
    JOIN route AS r ON r.class = a.class AND slots = chain.route
    WHERE function IS NULL
),
blocked AS (
    SELECT instance, attribute, initial, definition, min(slots) AS route
    FROM affected JOIN need USING (class) ANTI JOIN reach USING (instance, route)
    GROUP BY ALL
)
SELECT instance, attribute, initial, min(definition) FILTER (route IS NULL) AS definition, arg_max(route, rank) AS route
FROM (SELECT DISTINCT instance, attribute, initial FROM blocked)
JOIN definition USING (attribute, initial)
LEFT JOIN blocked USING (instance, attribute, initial, definition)
GROUP BY instance, attribute, initial;

SELECT DISTINCT instance, format('{0}.{1} is not set, but {0}.{2} needs it', instance_name(naming, i.class, id), route, name)
FROM fallback JOIN instance AS i USING (instance) JOIN attribute USING (attribute)
WHERE definition IS NULL
ORDER BY ALL
LIMIT $most;
