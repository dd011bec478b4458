-- The names of the properties that some instances have.
-- Reads:   wanted(instance), property
-- Returns: (name), in order
SELECT DISTINCT name FROM property SEMI JOIN wanted USING (instance) ORDER BY name;
