-- What is stored.
-- Returns: one row, in the order of the fields of `Info`
SELECT
    format_version,
    (SELECT count(*) FROM class WHERE NOT interface),
    (SELECT count(*) FROM instance WHERE naming <> 'plain'),
    (SELECT count(*) FROM link),
    (SELECT count(*) FROM variable SEMI JOIN (FROM attribute WHERE role NOT IN ('factor', 'auxiliary')) USING (attribute)),
    (SELECT count(*) FROM (SELECT DISTINCT step, variable FROM all_finding)),
    (SELECT count(DISTINCT component) FROM placement),
    (SELECT count(*) FROM rule) + (SELECT count(*) FROM rule_file),
    (SELECT count(*) FROM pattern WHERE pattern > 0),
    (SELECT count(DISTINCT step) FROM all_message),
    (SELECT max(step) FROM (SELECT step FROM all_finding UNION ALL SELECT step FROM action) WHERE step >= 0),
    (
        SELECT coalesce(map(list(class ORDER BY class), list(instances ORDER BY class)), map())
        FROM (
            SELECT class, count(instance) FILTER (naming <> 'plain') AS instances
            FROM class LEFT JOIN instance USING (class) WHERE NOT interface GROUP BY class
        )
    ),
    (SELECT coalesce(list_sort(list(DISTINCT class || '.' || name)), []) FROM learned
        SEMI JOIN (SELECT declarer AS class, name, digest FROM attribute JOIN definition USING (attribute)) USING (class, name, digest))
FROM prmkb;
