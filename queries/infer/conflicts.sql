-- The stored verdicts on the evidence.
-- Returns: (component, variable), one row per finding in a conflict; variable is -1 for an unchecked component
SELECT component, variable FROM conflict;
