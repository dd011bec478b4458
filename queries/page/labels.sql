-- The properties as they are at a step.
CREATE OR REPLACE TEMP MACRO property_at(step) AS TABLE
SELECT instance, name, value FROM property ANTI JOIN span USING (instance, name)
UNION ALL
SELECT instance, name, value FROM span WHERE target IS NULL AND step BETWEEN first_step AND last_step;

-- What people call an instance, if a column of its table says so.
CREATE OR REPLACE TEMP VIEW instance_label AS
SELECT instance, min(value) AS label FROM property WHERE name IN ('name', 'Name', 'label', 'Label', 'title', 'Title') GROUP BY instance;
