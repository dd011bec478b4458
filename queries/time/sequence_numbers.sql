-- Number the ids of a long table in the order of their first rows, and its distinct times.
-- Reads:   written_id, written_time
-- Writes:  sequence(sequence, id, first_row); sequence_time(number, time, first_row)
CREATE OR REPLACE TEMP TABLE sequence AS
SELECT row_number() OVER (ORDER BY min(first_row)) - 1 AS sequence, text AS id, min(first_row) AS first_row FROM written_id GROUP BY text;

CREATE OR REPLACE TEMP TABLE sequence_time AS
SELECT row_number() OVER (ORDER BY min(first_row)) - 1 AS number, text AS time, min(first_row) AS first_row FROM written_time GROUP BY text;
