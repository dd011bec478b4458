-- Cells that their row's class has no use for, and parameters that are not numbers.
-- Reads:   cell
-- Returns: (source, row, message, hint, other source, other row), one row per fault
SELECT
    source, row,
    CASE role
        WHEN 'foreign' THEN format('a {} has no member {}', class, name)
        WHEN 'aggregate' THEN format('{}.{} is an aggregate, and cannot be set', class, name)
        WHEN 'int' THEN format('parameter {} needs a whole number, not ''{}''', name, value)
        ELSE format('parameter {} needs a number, not ''{}''', name, value)
    END,
    CASE role
        WHEN 'foreign' THEN 'leave the cell empty, or name the right subclass in a class column.'
        WHEN 'aggregate' THEN 'delete the column, or rename it.'
        ELSE 'write it as in 1250 or 1.25, or leave the cell empty for the default.'
    END,
    NULL, NULL
FROM cell
WHERE value IS NOT NULL AND NOT (step >= 0 AND value = '-') AND CASE
    WHEN role IN ('int', 'real') THEN as_number(value) IS NULL OR (role = 'int' AND as_number(value) % 1 <> 0)
    ELSE role IN ('foreign', 'aggregate')
END
ORDER BY 1, 2
LIMIT most_faults();
