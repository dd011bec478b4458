-- Whose the variables in `wanted(variable)` are.
-- Returns: (variable, attribute, instance, component), in order of variable
SELECT variable, attribute, instance, component FROM variable SEMI JOIN wanted USING (variable) ORDER BY variable;
