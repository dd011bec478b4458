-- What placing all instances afresh needs to know, as `neighbourhood.sql` returns it.
SELECT instance, coalesce(variables, 0) AS variables, -1 AS first_variable, -1 AS component, true AS affected
FROM instance LEFT JOIN (SELECT class, count(*) AS variables FROM attribute GROUP BY class) USING (class);
