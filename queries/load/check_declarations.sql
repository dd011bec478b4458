-- Pair each row that declares an instance with the instance that has its id already, and find the faults.
-- Reads:   staged, source, spelling, class, lineage, member
-- Writes:  declared, one row per declaring row
-- Returns: (source, row, message, hint, other source, other row), one row per fault
CREATE OR REPLACE TEMP TABLE declared AS
SELECT
    s.source, s.row, s.base, s.class AS stated, s.id, source.naming, source.has_time, base.family,
    CASE WHEN s.class IS NULL THEN s.base ELSE coalesce(spelling.class, folded.class) END AS class,
    old.instance, old.class AS old_class
FROM (
    SELECT source, row, base, class, id FROM staged SEMI JOIN (FROM source WHERE NOT has_time) USING (source)
    UNION ALL  -- a table of readings has many rows for an instance
    SELECT source, min(row), base, class, id FROM staged SEMI JOIN (FROM source WHERE has_time) USING (source) GROUP BY ALL
) AS s
JOIN source USING (source)
JOIN class AS base ON base.class = s.base
LEFT JOIN spelling ON spelling.spelling = s.class
LEFT JOIN (
    SELECT lower(spelling) AS spelling, min(class) AS class FROM spelling GROUP BY 1 HAVING min(class) = max(class)
) AS folded ON folded.spelling = lower(s.class)
LEFT JOIN member AS old ON old.ancestor = base.family AND old.id = s.id
WHERE source.declares;

WITH fitting AS (SELECT l.* FROM lineage AS l JOIN class USING (class) WHERE NOT interface),
repeated AS (
    SELECT *, lag((source, row, class)) OVER (PARTITION BY family, id ORDER BY source, row) AS earlier
    FROM (FROM declared WHERE NOT has_time OR stated IS NOT NULL)
    SEMI JOIN (SELECT family, id FROM declared GROUP BY ALL HAVING count(*) > 1) USING (family, id)
)
SELECT source, row, 'the row has no id', 'fill in its id, or delete the row.', NULL, NULL
FROM declared WHERE id IS NULL
UNION ALL
SELECT
    source, row, format('''{}'' is not a class that a table of {} can hold', coalesce(stated, base), base),
    'its class column can name ' || (SELECT string_agg(class, ', ' ORDER BY class) FROM fitting WHERE ancestor = base) || '.',
    NULL, NULL
FROM declared ANTI JOIN fitting ON fitting.class = declared.class AND fitting.ancestor = base
UNION ALL
SELECT
    source, row, format('duplicate id ''{}''', id),
    format('ids are unique within {} and its subclasses: give each instance one row.', family), earlier[1], earlier[2]
FROM repeated WHERE earlier[1] = source OR earlier[3] <> class
UNION ALL
SELECT
    source, row, format('duplicate id ''{}'': the knowledge base has a {} of that id', id, old_class),
    'use another id, or add a class column to move the instance.', NULL, NULL
FROM (FROM declared WHERE stated IS NULL AND instance IS NOT NULL)
ANTI JOIN lineage ON lineage.class = old_class AND lineage.ancestor = base
UNION ALL
SELECT
    source, row, format('the knowledge base has an instance {} of the unrelated class {}', d.id, i.class),
    'rename the instance, or start afresh with --replace.', NULL, NULL
FROM declared AS d JOIN instance AS i USING (naming, id) WHERE naming <> 'table' AND d.instance IS NULL
ORDER BY 1, 2
LIMIT 11;
