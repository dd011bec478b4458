-- The findings on `wanted(step, variable)` in the table $findings.
-- Returns: (step, variable, state, weight)
SELECT step, variable, state, weight FROM $findings SEMI JOIN wanted USING (step, variable);
