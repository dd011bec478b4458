-- How much of each column is found in each column that could be a key.
-- Reads:   drafted_value, keys(col)
-- Returns: (col, key, rows, texts)
WITH spelt AS (SELECT col, id_key(text) AS id, rows FROM drafted_value WHERE NOT missing)
SELECT spelt.col, key.col AS key, sum(spelt.rows)::BIGINT AS rows, count(DISTINCT id) AS texts
FROM spelt JOIN (FROM spelt SEMI JOIN keys USING (col)) AS key USING (id)
WHERE spelt.col <> key.col
GROUP BY ALL
ORDER BY ALL;
