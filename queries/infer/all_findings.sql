-- Every stored finding.
-- Returns: (variable, state, weight)
SELECT variable, state, weight FROM finding;
