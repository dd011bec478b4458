-- The findings on `wanted(step, variable)` in the table $findings.
-- Returns: (step, variable, state, weight, measurement)
SELECT step, variable, state, weight, measurement FROM $findings SEMI JOIN wanted USING (step, variable);
