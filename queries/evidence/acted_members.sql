-- The members of populations that have stored actions.
-- Returns: (instance, first, last), with the first step of those actions and the last
SELECT instance, min(step) AS first, max(step) AS last
FROM action JOIN variable USING (variable) WHERE population IS NOT NULL GROUP BY ALL;
