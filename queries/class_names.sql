-- The classes, and whether the name of each is free: whether the user has stored no table or view under it.
-- Params:  $internal, the names of prmkb's own tables, which a class may hide
-- Returns: (class, is_free)
WITH taken AS (
    SELECT lower(table_name) AS name FROM duckdb_tables WHERE NOT temporary
    UNION ALL SELECT lower(view_name) FROM duckdb_views WHERE NOT temporary
    EXCEPT SELECT unnest($internal::VARCHAR[])
)
SELECT class, lower(split_part(class, '.', -1)) NOT IN (FROM taken) FROM class ORDER BY class;
