-- Put the carried findings on their variables' new numbers.
-- Reads:   carried, placement, attribute, label, restated (the variables that this write gives a new finding)
-- Returns: (instance, message), one row per finding that no longer fits
CREATE OR REPLACE TEMP TABLE restored AS
SELECT carried.*, first_variable + position AS variable, state
FROM carried
LEFT JOIN placement USING (instance)
LEFT JOIN attribute USING (class, name)
LEFT JOIN label USING (type, label);

INSERT INTO finding SELECT variable, state, weight FROM restored WHERE state IS NOT NULL ORDER BY ALL;

SELECT instance, format('the stored finding {}.{}={} no longer fits', owner, name, label)
FROM restored ANTI JOIN restated USING (variable)
WHERE state IS NULL
ORDER BY ALL
LIMIT 11;
