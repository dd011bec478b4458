-- The findings on static variables in the components of `scope(component)`.
-- Returns: (step, variable, state, weight)
SELECT step, variable, state, weight
FROM finding SEMI JOIN (FROM variable SEMI JOIN scope USING (component)) USING (variable);
