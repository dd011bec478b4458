-- Every instance, with its coordinates if its table has any, and the steps at which it exists.
-- Returns: (instance, name, class, x, y, on_earth, first_step, last_step), in order; x and y are NULL if unknown
WITH placed AS (
    SELECT
        instance,
        max(try_cast(value AS DOUBLE)) FILTER (lower(name) IN ('x', 'easting', 'lon', 'lng', 'long', 'longitude')) AS x,
        max(try_cast(value AS DOUBLE)) FILTER (lower(name) IN ('y', 'northing', 'lat', 'latitude')) AS y,
        bool_or(lower(name) IN ('lat', 'latitude')) AS on_earth
    FROM property GROUP BY instance
)
SELECT
    instance, instance_name(naming, class, id) AS name, class, x, y, coalesce(on_earth, false) AS on_earth,
    coalesce(first_step, 0) AS first_step, coalesce(last_step, 1 << 30) AS last_step
FROM instance LEFT JOIN placed USING (instance) LEFT JOIN life USING (instance) ORDER BY instance;
