-- Store the number of each date.
-- Reads:   date_text, read(row, days), property, instance
-- Writes:  computed
INSERT INTO computed
SELECT instance, name, days
FROM (SELECT instance, class, name, value AS text FROM property JOIN instance USING (instance))
JOIN date_text USING (class, name, text) JOIN read USING (row)
WHERE NOT isnan(days);
DROP TABLE date_text;
