-- The variable that has some name in each instance of `wanted(instance)`.
-- Params:  $name
-- Returns: (instance, variable, attribute), in order
SELECT instance, first_variable + position AS variable, attribute
FROM placement JOIN attribute USING (class) SEMI JOIN wanted USING (instance)
WHERE name = $name ORDER BY instance;
