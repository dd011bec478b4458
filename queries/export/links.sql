-- The stated links of one slot of one class.
-- Params:  $cls, the written name of the class; $slot
-- Returns: (id, target)
SELECT source.id, pointed.reference AS target
FROM link JOIN exported AS source USING (instance) JOIN exported AS pointed ON pointed.instance = link.target
WHERE source.written = $cls AND slot = $slot AND NOT derived
ORDER BY source.instance, pointed.instance
