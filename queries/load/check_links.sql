-- Find the instance that each slot cell names, as a bare id or as Class[id], and find the faults.
-- Reads:   cell, slot, member, spelling, lineage
-- Writes:  pointer, one row per slot cell and instance that it could mean; target is NULL for an empty cell
-- Returns: (source, row, message, hint, other source, other row), one row per fault
CREATE OR REPLACE TEMP TABLE pointer AS
WITH bare AS MATERIALIZED (
    SELECT source, row, cell.instance, slot, multiple, value, slot.target AS wanted, member.instance AS target
    FROM cell
    JOIN slot ON slot.class = cell.class AND slot.slot = cell.name
    LEFT JOIN member ON member.ancestor = slot.target AND member.id = value
),
qualified AS (
    SELECT *, split_part(value, '[', 1) AS spelling, value[strpos(value, '[') + 1:-2] AS id
    FROM bare WHERE target IS NULL
)
SELECT *, NULL::VARCHAR AS misfit FROM bare WHERE target IS NOT NULL
UNION ALL
SELECT
    source, row, q.instance, slot, multiple, value, wanted,
    CASE WHEN fit.class IS NOT NULL THEN member.instance END, member.class
FROM qualified AS q
LEFT JOIN spelling ON spelling.spelling = CASE WHEN suffix(value, ']') THEN q.spelling END
LEFT JOIN member ON member.ancestor = spelling.class AND member.id = q.id
LEFT JOIN lineage AS fit ON fit.class = member.class AND fit.ancestor = wanted;

WITH several AS (
    SELECT *, min(value) OVER cell = max(value) OVER cell AND count(value) OVER cell = count(*) OVER cell AS one_text,
        first_value((source, row)) OVER (cell ORDER BY source, row) AS first
    FROM (SELECT *, CASE WHEN multiple THEN value END AS text FROM pointer) AS p
    SEMI JOIN (
        SELECT instance, slot, CASE WHEN multiple THEN value END AS text
        FROM pointer GROUP BY ALL HAVING min(coalesce(target, -1)) <> max(coalesce(target, -1))
    ) AS twice ON twice.instance = p.instance AND twice.slot = p.slot AND twice.text IS NOT DISTINCT FROM p.text
    WINDOW cell AS (PARTITION BY instance, slot, text)
),
dangling AS (FROM pointer WHERE target IS NULL AND value IS NOT NULL ORDER BY source, row LIMIT 11)
SELECT
    source, row,
    CASE WHEN misfit IS NULL THEN format('slot {} names ''{}'', but there is no {} with that id', slot, value, wanted)
        ELSE format('slot {} needs a {}, and {} is a {}', slot, wanted, value, misfit) END,
    coalesce(
        (SELECT format('''{}'' is the id of a {}.', value, min(class)) FROM instance WHERE id = value),
        format('correct the id, or load that {} too.', wanted)
    ),
    NULL, NULL
FROM dangling
UNION ALL
SELECT DISTINCT
    source, row, format('slot {} names ''{}'', which is the id of several instances', slot, value),
    format('write it as Class[{}].', value), NULL, NULL
FROM several WHERE one_text
UNION ALL
SELECT source, row, format('the single slot {} is given two values', slot), 'keep one of them.', first[1], first[2]
FROM several WHERE NOT one_text AND (source, row) <> first
ORDER BY 1, 2
LIMIT 11;
