-- The stated links of one slot of one class.
-- Reads:   exported, exported_value, link
-- Params:  $cls, the written name of the class; $slot
-- Returns: (id, time, target)
WITH stated AS (
    SELECT instance, -1 AS step, target FROM link
    WHERE slot = $slot AND NOT derived AND instance NOT IN (SELECT instance FROM dated_value WHERE name = $slot)
    UNION ALL
    SELECT instance, step, target FROM exported_value WHERE name = $slot
)
SELECT source.id, nullif(step, -1) AS time, coalesce(pointed.reference, CASE WHEN step >= 0 THEN '-' END) AS target
FROM stated JOIN exported AS source USING (instance) LEFT JOIN exported AS pointed ON pointed.instance = stated.target
WHERE source.written = $cls
ORDER BY source.instance, step, pointed.instance
