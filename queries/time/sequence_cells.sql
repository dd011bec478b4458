-- The rows of a long table, as numbers.
-- Returns: (sequence, distinct_case, time, row), in order of sequence and row
SELECT sequence, distinct_case, number AS time, row FROM sequence_row JOIN sequence USING (id) JOIN sequence_time USING (time)
ORDER BY sequence, row;
