-- Some of the distinct rows.
-- Params:  $first, $last, their numbers
-- Returns: (variety, rows, first_row), in order
SELECT variety, rows, first_row FROM variety WHERE variety BETWEEN $first AND $last ORDER BY variety;
