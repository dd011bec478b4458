-- The stored findings in the components of `scope(component)`.
-- Returns: (variable, state, weight)
SELECT variable, state, weight
FROM finding SEMI JOIN (FROM variable SEMI JOIN scope USING (component)) USING (variable);
