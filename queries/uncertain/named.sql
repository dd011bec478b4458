-- The variables of uncertain links that each way of reading a name stands for. The name of a multiple slot stands for all its links.
-- Reads:   reading(reading, class, id, name, whole): with no class, the instance is one of a system
-- Returns: (reading, variable, attribute, instance, component), in order of variable
WITH named AS MATERIALIZED (
    SELECT reading, name, instance FROM reading JOIN instance USING (id)
    JOIN lineage ON lineage.class = instance.class AND ancestor = if(reading.class = '' AND naming = 'system', instance.class, reading.class)
    WHERE NOT whole
    UNION ALL
    SELECT reading, name, instance FROM reading JOIN member ON ancestor = reading.class WHERE whole
)
SELECT reading, variable, attribute, instance, component
FROM named JOIN link_variable AS v USING (instance) JOIN placement USING (instance)
WHERE named.name IN (v.name, slot) ORDER BY variable;
