-- The distinct ids, or times, of a long table. Only those are turned into text, and not every row's.
-- Reads:   coded_case
-- Params:  $column, a pattern for the name of that column; $keys, a table
-- Writes:  $keys(written, text, first_row), where `written` is the cell as it is
CREATE OR REPLACE TEMP TABLE $keys AS
SELECT written, coalesce(tidy(written::VARCHAR), '') AS text, min(row) AS first_row
FROM (SELECT row, COLUMNS($column) AS written FROM coded_case) GROUP BY written;
