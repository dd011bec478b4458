-- The id and the time of each row of a long table, as text.
-- Reads:   coded_case, variety
-- Params:  $id_column, $time_column, patterns for the names of those columns
-- Writes:  sequence_row(row, variety, id, time)
CREATE OR REPLACE TEMP TABLE sequence_row AS
SELECT row, variety, coalesce(tidy(id::VARCHAR), '') AS id, coalesce(tidy(time::VARCHAR), '') AS time
FROM (SELECT row, variety, COLUMNS($id_column) AS id, COLUMNS($time_column) AS time FROM coded_case NATURAL JOIN variety);
