-- The rows of a class's table: one for each step at which an instance has readings, or else a single one.
-- Reads:   exported, exported_cell
-- Params:  $cls, the written name of the class
-- Returns: (id, time, cells), where cells maps names of columns to values
WITH ours AS (FROM exported WHERE written = $cls),
gathered AS (
    SELECT instance, step, map(list(name), list(value)) AS cells
    FROM exported_cell SEMI JOIN ours USING (instance) GROUP BY instance, step
)
SELECT id, reading.step AS time, map_concat(coalesce(lasting.cells, MAP {}), coalesce(reading.cells, MAP {})) AS cells
FROM ours
LEFT JOIN (FROM gathered WHERE step < 0) AS lasting USING (instance)
LEFT JOIN (FROM gathered WHERE step >= 0) AS reading USING (instance)
ORDER BY instance, time
