-- The stored verdicts on the evidence.
-- Returns: (component, checked), for each component whose evidence is impossible or, if not checked, too wide to tell
SELECT component, checked FROM conflict;
