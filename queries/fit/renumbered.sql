-- The variables of some attributes of some instances.
-- Reads:   wanted(k, instance, attribute)
-- Returns: (variable, attribute, instance, component), in order of k
SELECT first_variable + position AS variable, attribute, instance, component
FROM wanted JOIN placement USING (instance) JOIN attribute USING (attribute)
ORDER BY k;
