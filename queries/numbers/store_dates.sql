-- Store the number of each date.
-- Reads:   date_cell, date_text, read(row, days)
-- Writes:  computed
INSERT INTO computed
SELECT instance, name, days FROM date_cell JOIN date_text USING (class, name, text) JOIN read USING (row) WHERE NOT isnan(days);
DROP TABLE date_cell;
DROP TABLE date_text;
