-- The variables of `wanted(variable)` whose instances do not exist at every step.
-- Returns: (variable, first_step, last_step), in order of variable
SELECT variable, first_step, last_step
FROM life JOIN variable USING (instance) SEMI JOIN wanted USING (variable) ORDER BY variable;
