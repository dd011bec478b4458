-- The components that have variables, with their number of them.
-- Returns: (component, variables), in order of component
SELECT component, count(*) AS variables FROM variable GROUP BY component ORDER BY component;
