-- The slots for whose instances some attributes have tables of their own.
-- Reads:   wanted(attribute), per_table, definition
-- Returns: (route), in order
SELECT DISTINCT route FROM per_table JOIN definition USING (definition) SEMI JOIN wanted USING (attribute)
WHERE route <> ''
ORDER BY route;
