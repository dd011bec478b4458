-- The distinct texts in some columns of a table, without the numbers in those that are meant for numbers.
-- Reads:   written(cells), with a list for each row
-- Params:  $numeric, a flag for each column
-- Returns: (column, texts), where columns count from 0
SELECT k, list(text) AS texts
FROM (SELECT DISTINCT * FROM (SELECT unnest(range(len(cells))) AS k, unnest(cells) AS text FROM written))
WHERE text IS NOT NULL AND NOT ($numeric[k + 1] AND as_number(text) IS NOT NULL)
GROUP BY k
ORDER BY k;
