-- The tables that depend on parameters.
-- Reads:   formula, definition, attribute, parameter, fallback
-- Returns: one row per table. For an attribute's first table, `fallen` are the instances that do not use it;
--          for a later one, those that do
SELECT
    definition, attribute, rank, formulas,
    (SELECT map(list(name), list(default_value)) FROM parameter AS p WHERE p.class = a.class) AS defaults,
    (
        SELECT coalesce(list(instance), []) FROM fallback AS f
        WHERE f.attribute = a.attribute AND (f.definition = d.definition) = (rank > 0)
    ) AS fallen
FROM (SELECT definition, list(formula ORDER BY cell) AS formulas FROM formula GROUP BY definition)
JOIN definition AS d USING (definition)
JOIN attribute AS a USING (attribute)
ORDER BY definition;
