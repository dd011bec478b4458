-- Number the ids of a long table in the order of their first rows, and its distinct times.
-- Reads:   sequence_row
-- Writes:  sequence(sequence, id, first_row); sequence_time(number, time, first_row)
CREATE OR REPLACE TEMP TABLE sequence AS
SELECT row_number() OVER (ORDER BY min(row)) - 1 AS sequence, id, min(row) AS first_row FROM sequence_row GROUP BY id;

CREATE OR REPLACE TEMP TABLE sequence_time AS
SELECT row_number() OVER (ORDER BY min(row)) - 1 AS number, time, min(row) AS first_row FROM sequence_row GROUP BY time;
