-- Give every staged cell its instance and its role, and find the faults.
-- Reads:   staged, header, moment, member, attribute, slot, parameter
-- Writes:  located, one row per staged row; cell, one per cell
-- Returns: (source, row, message, hint, other source, other row), one row per fault
CREATE OR REPLACE TEMP TABLE located AS
SELECT s.source, s.row, s.base, s.id, m.instance, m.class, coalesce(moment.step, -1) AS step, s.cells
FROM staged AS s
LEFT JOIN member AS m ON m.ancestor = s.base AND m.id = s.id
LEFT JOIN moment USING (source, time);

CREATE OR REPLACE TEMP VIEW cell AS
SELECT
    source, row, instance, class, step, name, cells[position] AS value,
    coalesce(role, CASE WHEN meaning IS NULL THEN 'property' WHEN meaning = 'life' THEN 'life' ELSE 'foreign' END) AS role
FROM located
JOIN header USING (source)
LEFT JOIN (
    SELECT class, name, 'attribute' AS role FROM attribute WHERE attribute.role <> 'factor'
    UNION ALL SELECT class, slot, 'slot' FROM slot
    UNION ALL SELECT class, name, kind FROM parameter
) USING (class, name)
WHERE instance IS NOT NULL;

SELECT
    source, row,
    CASE WHEN id IS NULL THEN 'the row has no id' ELSE format('there is no {} with id ''{}''', base, id) END,
    format('load it first, as a row of {}.csv.', base), NULL, NULL
FROM located WHERE instance IS NULL
UNION ALL
SELECT
    source, row,
    CASE role
        WHEN 'foreign' THEN format('a {} has no member {}', class, name)
        WHEN 'int' THEN format('parameter {} needs a whole number, not ''{}''', name, value)
        ELSE format('parameter {} needs a number, not ''{}''', name, value)
    END,
    CASE role
        WHEN 'foreign' THEN 'leave the cell empty, or name the right subclass in a class column.'
        ELSE 'write it as in 1250 or 1.25, or leave the cell empty for the default.'
    END,
    NULL, NULL
FROM cell
WHERE value IS NOT NULL AND CASE
    WHEN role IN ('int', 'real') THEN as_number(value) IS NULL OR (role = 'int' AND as_number(value) % 1 <> 0)
    ELSE role = 'foreign'
END
ORDER BY 1, 2
LIMIT 11;
