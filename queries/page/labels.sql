-- What people call an instance, if a column of its table says so.
CREATE OR REPLACE TEMP VIEW instance_label AS
SELECT instance, min(value) AS label FROM property WHERE name IN ('name', 'Name', 'label', 'Label', 'title', 'Title') GROUP BY instance;
