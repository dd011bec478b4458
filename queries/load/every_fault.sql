-- In place of first_faults.sql: a check lists every faulty row, so that all can be set aside at once.
CREATE OR REPLACE TEMP MACRO most_faults() AS 1::BIGINT << 40;
CREATE OR REPLACE TEMP MACRO each_row(number) AS number;
