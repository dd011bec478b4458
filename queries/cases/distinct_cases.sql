-- The distinct rows of a table of cases.
-- Reads:   coded_case(row, times, w0, ..., l0, ...), where the numbers w and l stand for the cells that are findings
-- Writes:  distinct_case(distinct_case, w0, ..., l0, ..., rows, first_row), numbered from 0; `rows` is how often it counts
-- Returns: their number
CREATE OR REPLACE TEMP TABLE distinct_case AS
SELECT row_number() OVER () - 1 AS distinct_case, *
FROM (SELECT COLUMNS('^[wl]'), fsum(times) AS rows, min(row) AS first_row FROM coded_case GROUP BY ALL ORDER BY first_row);
