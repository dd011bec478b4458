-- A check of rows lists its first faults, and each just once for all the rows that share it.
CREATE OR REPLACE TEMP MACRO most_faults() AS 11;
CREATE OR REPLACE TEMP MACRO each_row(number) AS NULL::BIGINT;
