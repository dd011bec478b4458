-- Slot cells that name no instance or several, and single slots with two values.
-- Reads:   pointer, instance
-- Returns: (source, row, message, hint, other source, other row), one row per fault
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
dangling AS (
    SELECT source, min(row) AS row, slot, wanted, value, misfit, count(*) AS rows
    FROM pointer WHERE target IS NULL AND value IS NOT NULL
    GROUP BY source, slot, wanted, value, misfit, each_row(pointer.row) ORDER BY source, row LIMIT most_faults()
)
SELECT
    source, row,
    CASE WHEN misfit IS NULL THEN format('slot {} names ''{}'', but there is no {} with that id', slot, value, wanted)
        ELSE format('slot {} needs a {}, and {} is a {}', slot, wanted, value, misfit) END || in_rows(rows),
    coalesce(
        (SELECT format('''{}'' is the id of a {}.', value, min(class)) FROM instance WHERE id = value),
        format('correct the id, or load that {} too.', wanted)
    ),
    NULL, NULL
FROM dangling
UNION ALL
SELECT
    source, min(row),
    format('slot {} names ''{}'', which is the id of several instances', slot, value) || in_rows(count(DISTINCT row)),
    format('write it as Class[{}], with the id as the view `instances` spells it.', value), NULL, NULL
FROM several WHERE one_text GROUP BY source, slot, value, each_row(row)
UNION ALL
SELECT source, row, format('the single slot {} is given two values', slot), 'keep one of them.', first[1], first[2]
FROM several WHERE NOT one_text AND (source, row) <> first
ORDER BY 1, 2
LIMIT most_faults();
