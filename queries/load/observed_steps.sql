-- The steps at which the variables of `wanted(variable)` have findings.
-- Returns: (variable, step)
SELECT DISTINCT variable, step FROM all_finding SEMI JOIN wanted USING (variable);
