-- The names of the properties that instances of the class $cls have.
SELECT DISTINCT name FROM property JOIN member USING (instance) WHERE ancestor = $cls ORDER BY name;
