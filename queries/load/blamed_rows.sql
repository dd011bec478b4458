-- The row to blame for a fault of each of `wanted(instance)`: its first, but a mere reading only if there is no other.
-- Reads:   located, cell
-- Returns: (instance, (source, row))
WITH ours AS (FROM located SEMI JOIN wanted USING (instance)),
setting AS (
    SELECT DISTINCT source, row, true AS sets FROM cell SEMI JOIN wanted USING (instance) WHERE value IS NOT NULL AND role <> 'attribute'
)
SELECT instance, arg_min((source, row), (step >= 0, step >= 0 AND sets IS NULL, source, row))
FROM ours LEFT JOIN setting USING (source, row) GROUP BY instance;
