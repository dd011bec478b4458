-- Add the distinct texts of one table.
-- Reads:   drafted_row(source, row, cells)
-- Params:  $first, the number of its first column; $named, its blanks besides the words such as NA
-- Writes:  drafted_value
INSERT INTO drafted_value
SELECT $first + k, text, rows, first_row, text IN missing_words() OR text IN $named::VARCHAR[] AS missing,
    CASE WHEN NOT missing THEN as_number(text) END
FROM (
    SELECT k, text, count(*) AS rows, min(row) AS first_row
    FROM (SELECT row, unnest(range(len(cells))) AS k, unnest(cells) AS text FROM drafted_row)
    WHERE text IS NOT NULL GROUP BY k, text
);
