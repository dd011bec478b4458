-- The variable that each way of reading a name stands for, where it names one instance.
-- Reads:   reading(reading, class, id, name): with no class, the instance is one of a system
-- Returns: (reading, variable, attribute, instance, component)
WITH named AS MATERIALIZED (
    SELECT reading, name, instance FROM reading JOIN instance USING (id)
    JOIN lineage ON lineage.class = instance.class AND ancestor = CASE
        WHEN reading.class = CASE naming WHEN 'system' THEN '' WHEN 'lifted' THEN 'lifted variable' WHEN 'atom' THEN 'stored atom' END
        THEN instance.class ELSE reading.class END
)
SELECT reading, first_variable + position AS variable, attribute, instance, component
FROM named JOIN placement USING (instance) JOIN attribute USING (class, name)
WHERE role <> 'factor';
