-- Add the links that a rule returned.
-- Reads:   pointer
-- Writes:  derived_link
-- Returns: (message), one row per fault
INSERT INTO derived_link SELECT DISTINCT instance, slot, target FROM pointer WHERE target IS NOT NULL;

SELECT DISTINCT CASE WHEN instance IS NULL THEN format('there is no {} with id ''{}''', base, coalesce(id, ''))
    ELSE format('there is no {} with id ''{}''', wanted, value) END
FROM pointer WHERE target IS NULL
UNION ALL
SELECT DISTINCT format('''{}'' is the id of several instances; return it as Class[{}]', value, value)
FROM pointer GROUP BY instance, value HAVING count(target) > 1
ORDER BY 1
LIMIT 11;
