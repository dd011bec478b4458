-- What a table retracts: the variables of its filled cells or, if it has only ids, all those of its instances.
-- Reads:   located, cell, header, placement, attribute
-- Returns: (source, row, variable, step); step is -1 for a static variable, and for all steps
WITH wanted AS (
    SELECT source, row, instance, name, step FROM cell WHERE value IS NOT NULL
    UNION ALL
    SELECT source, row, instance, name, step FROM located ANTI JOIN header USING (source) JOIN attribute USING (class)
)
SELECT source, row, first_variable + position AS variable, CASE WHEN static THEN -1 ELSE step END AS step
FROM wanted JOIN placement USING (instance) JOIN attribute USING (class, name);
