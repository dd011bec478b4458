-- Where a table's chain meets an unset slot, find the first table of that attribute that can be grounded.
-- Reads:   chain, definition, attribute, instance, reach
-- Writes:  fallback(instance, attribute, definition); definition is NULL where no table can
-- Returns: (instance, message), one row per variable without a table
CREATE OR REPLACE TEMP TABLE fallback AS
WITH need AS (
    SELECT DISTINCT class, attribute, definition, route
    FROM chain JOIN definition USING (definition) JOIN attribute USING (attribute)
    WHERE route <> '' AND function IS NULL
),
blocked AS (
    SELECT instance, attribute, definition, min(route) AS route
    FROM instance JOIN need USING (class) ANTI JOIN reach USING (instance, route)
    GROUP BY ALL
)
SELECT instance, attribute, min(definition) FILTER (route IS NULL) AS definition, arg_max(route, rank) AS route
FROM (SELECT DISTINCT instance, attribute FROM blocked)
JOIN definition USING (attribute)
LEFT JOIN blocked USING (instance, attribute, definition)
GROUP BY instance, attribute;

SELECT instance, format('{0}.{1} is not set, but {0}.{2} needs it', instance_name(naming, i.class, id), route, name)
FROM fallback JOIN instance AS i USING (instance) JOIN attribute USING (attribute)
WHERE definition IS NULL
ORDER BY ALL
LIMIT 11;
