-- What users call the variables in `wanted(variable)`.
-- Returns: (variable, name), in order of variable
SELECT variable, CASE role WHEN 'auxiliary' THEN format('(link {})', variable)
    ELSE coalesce(variable_name(naming, instance.class, id, name), format('(rule {})', variable)) END AS name
FROM variable SEMI JOIN wanted USING (variable) LEFT JOIN instance USING (instance) LEFT JOIN attribute USING (attribute)
ORDER BY variable;
