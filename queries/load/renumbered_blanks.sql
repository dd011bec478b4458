-- The variables of the blank cells in rows that a --sync has numbered anew. A finding there may be another row's.
-- Reads:   cell, placement, attribute, renumbered(source, first_row)
-- Returns: (variable, step)
SELECT first_variable + position AS variable, CASE WHEN static THEN -1 ELSE step END AS step
FROM cell JOIN renumbered USING (source) JOIN placement USING (instance, class) JOIN attribute USING (class, name)
WHERE value IS NULL AND cell.role = 'attribute' AND row >= first_row;
