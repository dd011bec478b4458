-- Number the ids of a long table in the order of their first rows, and its distinct times.
-- Reads:   coded_case, variety
-- Params:  $id_column, $time_column, patterns for the names of those columns
-- Writes:  sequence_row(row, variety, id, time); sequence(sequence, id, first_row); sequence_time(number, time, first_row)
CREATE OR REPLACE TEMP TABLE sequence_row AS
SELECT row, variety, coalesce(tidy(id::VARCHAR), '') AS id, coalesce(tidy(time::VARCHAR), '') AS time
FROM (SELECT row, variety, COLUMNS($id_column) AS id, COLUMNS($time_column) AS time FROM coded_case NATURAL JOIN variety);

CREATE OR REPLACE TEMP TABLE sequence AS
SELECT row_number() OVER (ORDER BY min(row)) - 1 AS sequence, id, min(row) AS first_row FROM sequence_row GROUP BY id;

CREATE OR REPLACE TEMP TABLE sequence_time AS
SELECT row_number() OVER (ORDER BY min(row)) - 1 AS number, time, min(row) AS first_row FROM sequence_row GROUP BY time;
