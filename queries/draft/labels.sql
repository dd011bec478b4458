-- The commonest texts of some columns. Those that differ only in letter case are one, in its commonest spelling.
-- Reads:   drafted_value, wanted(col, most)
-- Returns: (col, text, rows), the commonest first
SELECT col, text, rows
FROM (
    SELECT col, most, arg_min(text, (-rows, text)) AS text, sum(rows)::BIGINT AS rows
    FROM drafted_value JOIN wanted USING (col) WHERE NOT missing GROUP BY col, most, lower(nfc_normalize(text))
)
QUALIFY row_number() OVER (PARTITION BY col ORDER BY rows DESC, text) <= most
ORDER BY col, rows DESC, text;
