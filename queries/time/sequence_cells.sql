-- The rows of a long table, as numbers.
-- Returns: (sequence, variety, time, row), in order of sequence and row
SELECT sequence, variety, number AS time, row FROM sequence_row JOIN sequence USING (id) JOIN sequence_time USING (time)
ORDER BY sequence, row;
