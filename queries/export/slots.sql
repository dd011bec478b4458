-- The slots that have links which no rule or inverse makes.
-- Returns: (written class, slot, whether it has dated links, whether it has uncertain ones)
SELECT written, slot, bool_or(is_dated), bool_or((instance, slot) IN (SELECT (instance, slot) FROM candidate))
FROM (
    SELECT instance, slot, false AS is_dated FROM link WHERE NOT derived
    UNION ALL
    SELECT instance, name, true FROM dated_value JOIN instance USING (instance) SEMI JOIN slot ON slot.class = instance.class AND slot = name
)
JOIN exported USING (instance)
WHERE naming IN ('table', 'system') GROUP BY ALL ORDER BY ALL;
