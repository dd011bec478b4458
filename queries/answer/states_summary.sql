-- A joint state for people, one row per variable.
SELECT name AS variable, state FROM answer ORDER BY rank, step
