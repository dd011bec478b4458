-- The different texts of some columns, as `read_dates` takes them.
-- Reads:   drafted_value, wanted(col)
-- Returns: (row, source, text, rows), in order; the source is the column
SELECT row_number() OVER (ORDER BY col, text) AS row, col AS source, text, rows
FROM drafted_value SEMI JOIN wanted USING (col) WHERE NOT missing ORDER BY row;
