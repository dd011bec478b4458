-- Some of the distinct rows.
-- Params:  $distinct_cases, their table; $first, $last, their numbers
-- Returns: (distinct_case, rows, first_row, w0, ..., l0, ...), in order
SELECT distinct_case, rows, first_row, COLUMNS('^[wl]') FROM $distinct_cases WHERE distinct_case BETWEEN $first AND $last ORDER BY distinct_case;
