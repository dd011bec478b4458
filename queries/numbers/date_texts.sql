-- The different texts of each parameter that is a date, without the blanks.
-- Reads:   property, instance, parameter
-- Writes:  date_text
-- Returns: (class, name, text, source, row), in order of row; a source is one parameter
CREATE OR REPLACE TEMP TABLE date_text AS
SELECT *, dense_rank() OVER (ORDER BY class, name) AS source, row_number() OVER (ORDER BY class, name, text) AS row
FROM (
    SELECT DISTINCT class, name, value AS text
    FROM property JOIN instance USING (instance) SEMI JOIN (FROM parameter WHERE kind = 'date') USING (class, name)
    WHERE value NOT IN missing_words()
);
FROM date_text ORDER BY row;
