-- The tables that depend on parameters.
-- Reads:   formula, definition, attribute, parameter, linked_parameter, variable, property
-- Returns: one row per table, with the `users`: the instances and past eras that have it and may depart from the defaults
WITH departing AS (
    SELECT instance FROM property UNION ALL SELECT instance FROM computed
    UNION ALL SELECT instance FROM instance SEMI JOIN linked_parameter USING (class)
),
known AS (SELECT class, name, default_value FROM parameter UNION ALL FROM linked_parameter),
used AS (
    SELECT definition, list(instance) AS users
    FROM (
        SELECT DISTINCT instance, unnest([cpt, first_cpt]) AS definition FROM variable SEMI JOIN departing USING (instance)
        UNION ALL SELECT DISTINCT era, definition FROM past_table
    )
    GROUP BY definition
)
SELECT
    definition, attribute, formulas,
    (SELECT map(list(name), list(default_value)) FROM known AS p WHERE p.class = a.class) AS defaults, users
FROM (SELECT definition, list(formula ORDER BY cell) AS formulas FROM formula GROUP BY definition)
JOIN used USING (definition)
JOIN definition AS d USING (definition)
JOIN attribute AS a USING (attribute)
ORDER BY definition;
