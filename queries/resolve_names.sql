-- The variables that each way of reading a name stands for.
-- Reads:   reading(reading, class, id, name): with no id, every instance of the class; with no class, one of a system
-- Returns: (reading, variable, attribute, instance, component)
WITH named AS (
    SELECT reading, name, instance FROM reading JOIN member ON ancestor = reading.class AND member.id = reading.id
    UNION ALL
    SELECT reading, name, instance FROM reading JOIN instance USING (id)
    WHERE reading.class = CASE naming WHEN 'system' THEN '' WHEN 'lifted' THEN 'lifted variable' END
    UNION ALL
    SELECT reading, name, instance FROM reading JOIN member ON ancestor = reading.class WHERE reading.whole
)
SELECT reading, first_variable + position AS variable, attribute, instance, component
FROM named JOIN placement USING (instance) JOIN attribute USING (class, name)
WHERE role <> 'factor'
ORDER BY reading, instance;
