-- The variables that have a stored finding, if they are static or else at step $step.
-- Reads:   all_finding, variable, scope(component)
-- Returns: (instance, attribute), perhaps several times
SELECT instance, attribute
FROM variable SEMI JOIN scope USING (component) SEMI JOIN (FROM all_finding WHERE step IN (-1, $step)) USING (variable);
