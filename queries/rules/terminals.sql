-- The variables that rules read and define.
-- Reads:   wanted(terminal, instance, name), where the name is a place in $names
-- Returns: (terminal, variable, attribute, instance, component)
SELECT terminal, first_variable + position AS variable, attribute, instance, component
FROM wanted JOIN placement USING (instance)
JOIN attribute ON attribute.class = placement.class AND attribute.name = ($names::VARCHAR[])[wanted.name + 1];
