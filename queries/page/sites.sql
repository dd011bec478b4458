-- Every instance, with its coordinates if its table has any.
-- Returns: (instance, name, class, x, y, on_earth), in order; x and y are NULL if unknown
WITH placed AS (
    SELECT
        instance,
        max(try_cast(value AS DOUBLE)) FILTER (lower(name) IN ('x', 'easting', 'lon', 'lng', 'long', 'longitude')) AS x,
        max(try_cast(value AS DOUBLE)) FILTER (lower(name) IN ('y', 'northing', 'lat', 'latitude')) AS y,
        bool_or(lower(name) IN ('lat', 'latitude')) AS on_earth
    FROM property GROUP BY instance
)
SELECT instance, instance_name(naming, class, id) AS name, class, x, y, coalesce(on_earth, false) AS on_earth
FROM instance LEFT JOIN placed USING (instance) ORDER BY instance;
