-- The findings that make up each kind of reading in `tally`.
-- Returns: (kind, population, attribute, state, weight)
WITH example AS (
    SELECT
        row_number() OVER (ORDER BY population, reading) - 1 AS kind, population,
        min(step) AS step, arg_min(example, step) AS instance
    FROM tally GROUP BY population, reading
)
SELECT kind, example.population, attribute, state, weight
FROM example JOIN variable USING (instance) JOIN all_finding USING (step, variable)
ORDER BY ALL;
