-- The findings on uncertain single slots in the cells of a table of findings.
-- Reads:   cell, link_variable
-- Returns: (source, row, variable, attribute, text); the variable is -1 where the slot of that instance is certain
SELECT source, row, coalesce(variable, -1) AS variable, coalesce(attribute, -1) AS attribute, value AS text
FROM cell LEFT JOIN link_variable USING (instance, name)
WHERE role = 'slot' AND value IS NOT NULL AND value NOT IN missing_words()
    AND (variable IS NOT NULL OR NOT EXISTS (
        FROM link JOIN instance AS t ON t.instance = target WHERE link.instance = cell.instance AND slot = name AND t.id = value
    ))
ORDER BY source, row;
