-- The first rows of a temporary table and its last, as text.
-- Params:  $rows, the table; $first, $last, how many of each
-- Returns: (row, and a column for each of the table's), in order
SELECT #1 AS row, COLUMNS(* EXCLUDE (prmkb_row))::VARCHAR
FROM (SELECT row_number() OVER () AS prmkb_row, * FROM $rows)
WHERE prmkb_row <= $first OR prmkb_row > (SELECT count(*) FROM $rows) - $last
ORDER BY 1;
