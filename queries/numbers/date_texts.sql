-- The different texts of each parameter that is a date, without the blanks.
-- Reads:   property, instance, parameter
-- Writes:  date_cell, date_text. With the cells at hand, no plan joins instances to texts by their class alone
-- Returns: (class, name, text, source, row), in order of row; a source is one parameter
CREATE OR REPLACE TEMP TABLE date_cell AS
SELECT instance, class, name, value AS text
FROM property JOIN instance USING (instance) SEMI JOIN (FROM parameter WHERE kind = 'date') USING (class, name)
WHERE value NOT IN missing_words();

CREATE OR REPLACE TEMP TABLE date_text AS
SELECT *, dense_rank() OVER (ORDER BY class, name) AS source, row_number() OVER (ORDER BY class, name, text) AS row
FROM (SELECT DISTINCT class, name, text FROM date_cell);
FROM date_text ORDER BY row;
