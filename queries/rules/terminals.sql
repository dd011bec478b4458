-- The variables that rules read and define.
-- Reads:   wanted(terminal, instance, name), where the name is a place in $names
-- Returns: (terminal, variable, attribute, instance, component)
SELECT terminal, first_variable + position AS variable, attribute, instance, component
FROM wanted JOIN placement USING (instance)
JOIN attribute ON attribute.class = placement.class AND attribute.name = ($names::VARCHAR[])[wanted.name + 1]
UNION ALL  -- the variable of an uncertain link goes by its number within its instance
SELECT terminal, variable, attribute, instance, component
FROM wanted JOIN link_variable USING (instance) JOIN placement USING (instance) WHERE ($names::VARCHAR[])[wanted.name + 1] = 'link ' || ordinal;
