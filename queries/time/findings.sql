-- The findings on `wanted(variable)` that are static, or from step $first to step $last.
-- Returns: (step, variable, state, weight)
SELECT step, variable, state, weight
FROM (FROM finding UNION ALL FROM all_finding WHERE step BETWEEN $first AND $last) SEMI JOIN wanted USING (variable);
