-- The components that this write has grounded again.
SELECT DISTINCT component FROM touched ORDER BY component;
