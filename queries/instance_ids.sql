-- What users call the instances in `wanted(instance)`.
-- Returns: (id, naming), in order of instance; naming is 0 for a table, 1 for a system, 2 for a plain network
SELECT id, CASE naming WHEN 'table' THEN 0 WHEN 'system' THEN 1 ELSE 2 END AS naming
FROM instance SEMI JOIN wanted USING (instance)
ORDER BY instance;
