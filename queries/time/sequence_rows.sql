-- The id and the time of each row of a long table, as text.
-- Reads:   coded_case, distinct_case
-- Params:  $id_column, $time_column, patterns for the names of those columns
-- Writes:  sequence_row(row, distinct_case, id, time)
CREATE OR REPLACE TEMP TABLE sequence_row AS
SELECT row, distinct_case, coalesce(tidy(id::VARCHAR), '') AS id, coalesce(tidy(time::VARCHAR), '') AS time
FROM (SELECT row, distinct_case, COLUMNS($id_column) AS id, COLUMNS($time_column) AS time FROM coded_case NATURAL JOIN distinct_case);
