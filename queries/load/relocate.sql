-- Give rows the instances that `seek.sql` found for their ids.
-- Reads:   found
-- Writes:  located
-- Returns: (source, row, message, hint, other source, other row), one row per fault
UPDATE located SET instance = found.instance, class = found.class
FROM found WHERE located.instance IS NULL AND wanted = base AND text = id AND fits;

SELECT
    source, min(row), format('''{}'' could be the id of several instances of {}', id, base) || in_rows(count(*)),
    'spell it as the view `instances` does.', NULL, NULL
FROM located SEMI JOIN (SELECT wanted, text FROM found GROUP BY ALL HAVING count(*) > 1) ON wanted = base AND text = id
GROUP BY source, base, id, each_row(row)
UNION ALL
SELECT
    source, min(row),
    CASE WHEN id IS NULL THEN 'the row has no id' ELSE format('there is no {} with id ''{}''', base, id) END
        || in_rows(count(*)),
    format('correct the id, or load it first, as a row of {}.csv.', base), NULL, NULL
FROM located WHERE instance IS NULL GROUP BY source, base, id, each_row(row)
ORDER BY 1, 2
LIMIT most_faults();
