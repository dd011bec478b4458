-- The variables of the instances in `wanted(instance)` that have findings.
-- Returns: (variable, step)
SELECT DISTINCT variable, step FROM all_finding SEMI JOIN (FROM variable SEMI JOIN wanted USING (instance)) USING (variable);
