-- The commonest texts of some columns that are neither numbers nor blanks.
-- Reads:   drafted_value, wanted(col, most)
-- Returns: (col, text), the commonest first
SELECT col, text
FROM drafted_value JOIN wanted USING (col)
WHERE number IS NULL AND NOT missing
QUALIFY row_number() OVER (PARTITION BY col ORDER BY rows DESC, text) <= most
ORDER BY col, rows DESC, text;
