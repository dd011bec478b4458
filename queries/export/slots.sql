-- The slots that have links which no rule or inverse makes.
-- Returns: (written class, slot)
SELECT DISTINCT written, slot FROM link JOIN exported USING (instance)
WHERE NOT derived AND naming IN ('table', 'system') ORDER BY ALL;
