-- Store the number of each date, and the last day of each that is a period.
-- Reads:   date_cell, date_text, read(row, days, last_days)
-- Params:  $last_day, which follows the name of a date in that of its last day
-- Writes:  computed
INSERT INTO computed
WITH dated AS (FROM date_cell JOIN date_text USING (class, name, text) JOIN read USING (row) WHERE NOT isnan(days))
SELECT instance, name, days FROM dated
UNION ALL
SELECT instance, name || $last_day, last_days FROM dated WHERE last_days > days;
DROP TABLE date_cell;
DROP TABLE date_text;
