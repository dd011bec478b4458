-- What placing the instances needs to know of each.
-- Reads:   instance, attribute, placement
-- Returns: (instance, variables, first_variable), which is -1 for an instance not placed yet
SELECT instance, coalesce(variables, 0) AS variables, coalesce(first_variable, -1) AS first_variable
FROM instance
LEFT JOIN (SELECT class, count(*) AS variables FROM attribute GROUP BY class) USING (class)
LEFT JOIN placement USING (instance)
ORDER BY instance;
