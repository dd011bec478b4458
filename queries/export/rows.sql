-- The rows of a class's table: one without a time for each instance, and one for each step with readings or changes.
-- Reads:   exported, exported_cell
-- Params:  $cls, the written name of the class
-- Returns: (id, time, cells), where cells maps names of columns to values
WITH ours AS (FROM exported WHERE written = $cls),
gathered AS (
    SELECT instance, step, map(list(name), list(value)) AS cells
    FROM exported_cell SEMI JOIN ours USING (instance) GROUP BY instance, step
),
written AS (
    SELECT instance, id, -1 AS step, cells FROM ours LEFT JOIN (FROM gathered WHERE step < 0) USING (instance)
    UNION ALL
    SELECT instance, id, step, cells FROM ours JOIN gathered USING (instance) WHERE step >= 0
)
SELECT id, nullif(step, -1) AS time, coalesce(cells, MAP {}) AS cells FROM written ORDER BY instance, step
