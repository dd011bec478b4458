-- The distinct times of a long table, as they are written.
-- Returns: (time, first_row), in the order of their numbers
SELECT time, first_row FROM sequence_time ORDER BY number;
