-- The instances, or in a plain network the variables, whose name or label contains $search, which is in lower case.
-- Returns: (name, label), at most $count, the shortest names first
WITH named AS (
    SELECT instance_name(naming, class, id) AS name, label FROM instance LEFT JOIN instance_label USING (instance) WHERE naming <> 'plain'
    UNION ALL
    SELECT name, shown
    FROM attribute SEMI JOIN (FROM instance WHERE naming = 'plain') USING (class) LEFT JOIN display_name USING (name)
    WHERE role <> 'factor'
)
SELECT name, coalesce(label, '') FROM named WHERE contains(lower(name), $search) OR contains(lower(label), $search)
ORDER BY length(name), name LIMIT $count;
