-- The rows of a long table, as numbers. Each has an id.
-- Reads:   coded_case, distinct_case, written_id, written_time, sequence, sequence_time
-- Params:  $id_column, $time_column, patterns for the names of those columns
-- Returns: (sequence, distinct_case, time, row), in no order
WITH sequence_row AS (
    SELECT row, distinct_case, COLUMNS($id_column) AS id, COLUMNS($time_column) AS time FROM coded_case NATURAL JOIN distinct_case
),
ids AS (SELECT written, sequence FROM written_id JOIN sequence ON text = id),
times AS (SELECT written, number FROM written_time JOIN sequence_time ON text = time)
SELECT sequence, distinct_case, number AS time, row
FROM sequence_row JOIN ids ON id = ids.written JOIN times ON sequence_row.time IS NOT DISTINCT FROM times.written;
