-- Which of the properties $names some instance has.
-- Returns: (name)
SELECT DISTINCT name FROM property WHERE name IN $names ORDER BY name;
