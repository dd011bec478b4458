-- Store the settings. An empty cell clears one, and a system clears the parameters that it does not set.
-- Reads:   setting, located, source
-- Writes:  property, dirty, revised
-- Returns: (added, changed, removed)
CREATE OR REPLACE TEMP TABLE property_change AS
WITH new AS (
    SELECT instance, name, value FROM setting
    UNION ALL
    SELECT instance, name, NULL
    FROM located JOIN source USING (source) JOIN parameter USING (class) ANTI JOIN setting USING (instance, name)
    WHERE declares AND naming <> 'table'
)
SELECT instance, name, new.value, old.value AS old_value
FROM new LEFT JOIN property AS old USING (instance, name)
WHERE new.value IS DISTINCT FROM old.value;

DELETE FROM property USING property_change AS c WHERE c.instance = property.instance AND c.name = property.name;
INSERT INTO property SELECT instance, name, value FROM property_change WHERE value IS NOT NULL ORDER BY ALL;
INSERT INTO dirty
SELECT DISTINCT instance, false FROM property_change
WHERE name IN (SELECT name FROM parameter) OR name IN ('first_step', 'last_step');
INSERT INTO revised SELECT instance FROM property_change WHERE (SELECT count(*) FROM rule_file) > 0;

SELECT
    count(*) FILTER (old_value IS NULL),
    count(*) FILTER (old_value IS NOT NULL AND value IS NOT NULL),
    count(*) FILTER (value IS NULL)
FROM property_change;
