-- The variables that each way of reading a name stands for, where it names every instance of a class.
-- Reads:   reading(reading, attribute, class, position), with a row for each subclass
-- Returns: (reading, variable, attribute, instance, component)
SELECT reading, first_variable + position AS variable, attribute, instance, component
FROM reading JOIN placement USING (class);
