-- Add the distinct texts of one table.
-- Reads:   drafted_row(row, cells)
-- Params:  $first, the number of its first column
-- Writes:  drafted_value
INSERT INTO drafted_value
SELECT $first + k, text, rows, first_row, text IN missing_words(), as_number(text)
FROM (
    SELECT k, text, count(*) AS rows, min(row) AS first_row
    FROM (SELECT row, unnest(range(len(cells))) AS k, unnest(cells) AS text FROM drafted_row)
    WHERE text IS NOT NULL GROUP BY k, text
);
