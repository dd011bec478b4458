-- The rows of `findings.sql`, each with its measurement.
-- Returns: (step, variable, state, weight, measurement)
SELECT step, variable, state, weight, measurement
FROM (FROM finding UNION ALL FROM all_finding WHERE step BETWEEN $first AND $last) SEMI JOIN wanted USING (variable);
