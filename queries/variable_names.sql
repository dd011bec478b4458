-- What users call the variables in `wanted(variable)`.
-- Returns: (variable, name)
SELECT variable, variable_name(naming, instance.class, id, name)
FROM variable SEMI JOIN wanted USING (variable) JOIN instance USING (instance) JOIN attribute USING (attribute);
