-- The stated links of one slot of one class.
-- Reads:   exported, exported_value, link
-- Params:  $cls, the written name of the class; $slot
-- Returns: (id, time, target, probability)
WITH stated AS (
    SELECT instance, -1 AS step, target, NULL::DOUBLE AS probability FROM link ANTI JOIN candidate USING (instance, slot, target)
    WHERE slot = $slot AND NOT derived AND instance NOT IN (SELECT instance FROM dated_value WHERE name = $slot)
    UNION ALL
    SELECT instance, step, target, NULL FROM exported_value WHERE name = $slot
    UNION ALL
    SELECT instance, -1, target, probability FROM candidate WHERE slot = $slot
)
SELECT source.id, nullif(step, -1) AS time, coalesce(pointed.reference, CASE WHEN step >= 0 THEN '-' END) AS target, probability
FROM stated JOIN exported AS source USING (instance) LEFT JOIN exported AS pointed ON pointed.instance = stated.target
WHERE source.written = $cls
ORDER BY source.instance, step, pointed.instance
