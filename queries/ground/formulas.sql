-- The tables that depend on parameters.
-- Reads:   formula, definition, attribute, parameter, variable, property
-- Returns: one row per table, with the `users`: the instances that have it and set some property
WITH used AS (
    SELECT definition, list(instance) AS users
    FROM (SELECT DISTINCT instance, unnest([cpt, first_cpt]) AS definition FROM variable SEMI JOIN property USING (instance))
    GROUP BY definition
)
SELECT
    definition, attribute, formulas,
    (SELECT map(list(name), list(default_value)) FROM parameter AS p WHERE p.class = a.class) AS defaults, users
FROM (SELECT definition, list(formula ORDER BY cell) AS formulas FROM formula GROUP BY definition)
JOIN used USING (definition)
JOIN definition AS d USING (definition)
JOIN attribute AS a USING (attribute)
ORDER BY definition;
