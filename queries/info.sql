-- What is stored.
-- Returns: one row, in the order of the fields of `Info`
SELECT
    format_version,
    (SELECT count(*) FROM class WHERE NOT interface),
    (SELECT count(*) FROM instance WHERE naming <> 'plain'),
    (SELECT count(*) FROM link),
    (SELECT count(*) FROM variable),
    (SELECT count(DISTINCT variable) FROM finding),
    (SELECT count(DISTINCT component) FROM placement),
    (
        SELECT coalesce(map(list(class ORDER BY class), list(instances ORDER BY class)), map())
        FROM (
            SELECT class, count(instance) FILTER (naming <> 'plain') AS instances
            FROM class LEFT JOIN instance USING (class) WHERE NOT interface GROUP BY class
        )
    )
FROM prmkb;
