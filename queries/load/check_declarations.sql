-- The faults of rows that declare instances. Only the rows of ids that are in doubt are looked at.
-- Reads:   declared, listed, origin, class, lineage, instance
-- Returns: (source, row, message, hint, other source, other row), one row per fault
WITH fitting AS (SELECT l.* FROM lineage AS l JOIN class USING (class) WHERE NOT interface),
doubtful AS MATERIALIZED (
    SELECT source, min(row) AS row, base, stated, class, has_time, vague, naming, family, id, instance, old_class
    FROM declared
    JOIN (SELECT family, id, instance, old_class FROM listed JOIN origin USING (origin) WHERE doubtful) USING (family, id)
    -- A table of readings has many rows for an instance.
    GROUP BY source, CASE WHEN NOT has_time THEN row END, base, stated, class, has_time, vague, naming, family, id,
        instance, old_class
),
repeated AS (
    SELECT *, lag((source, row, class)) OVER (PARTITION BY family, id ORDER BY source, row) AS earlier
    FROM doubtful WHERE NOT vague
)
SELECT source, min(row), 'the row has no id' || in_rows(count(*)), 'fill in its id, or delete the row.', NULL, NULL
FROM declared WHERE id IS NULL GROUP BY source, each_row(row)
UNION ALL
SELECT
    source, min(row),
    format('''{}'' is not a class that a table of {} can hold', coalesce(stated, base), base) || in_rows(count(*)),
    'its class column can name ' || (SELECT string_agg(class, ', ' ORDER BY class) FROM fitting WHERE ancestor = base) || '.',
    NULL, NULL
FROM declared WHERE NOT fits GROUP BY source, base, stated, each_row(row)
UNION ALL
SELECT
    source, row, format('duplicate id ''{}''', id),
    format('ids are unique within {} and its subclasses: give each instance one row.', family), earlier[1], earlier[2]
FROM repeated WHERE earlier[1] = source OR earlier[3] <> class
UNION ALL
SELECT
    source, row, format('duplicate id ''{}'': the knowledge base has a {} of that id', id, old_class),
    'use another id, or add a class column to move the instance.', NULL, NULL
FROM (FROM doubtful WHERE stated IS NULL AND instance IS NOT NULL)
ANTI JOIN lineage ON lineage.class = old_class AND lineage.ancestor = base
UNION ALL
SELECT
    source, row, format('the knowledge base has an instance {} of the unrelated class {}', d.id, i.class),
    'rename the instance, or start afresh with --replace.', NULL, NULL
FROM doubtful AS d JOIN instance AS i USING (naming, id) WHERE naming <> 'table' AND d.instance IS NULL
ORDER BY 1, 2
LIMIT most_faults();
