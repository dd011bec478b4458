-- The slots and parameters that this write changes for all time, although readings are stored that they may bear on.
-- Reads:   rewritten, every_link, placement, variable, all_finding
-- Params:  $farthest, the most slots between a parameter and a table that reads it
-- Returns: (instance, name as users write it)
WITH RECURSIVE reader(changed, name, instance, slots) AS (
    SELECT instance, name, instance, $farthest::INTEGER FROM rewritten
    UNION
    SELECT changed, name, every_link.instance, slots - 1 FROM reader JOIN every_link ON target = reader.instance WHERE slots > 0
),
near AS MATERIALIZED (
    SELECT changed, name, component
    FROM (
        SELECT changed, name, instance FROM reader
        UNION
        SELECT rewritten.instance, name, target FROM rewritten
        JOIN instance ON instance.instance = target SEMI JOIN slot ON slot.class = instance.class AND inverse = name
    )
    JOIN placement USING (instance)
),
read AS (FROM variable SEMI JOIN near USING (component) SEMI JOIN (FROM all_finding WHERE step >= 0) USING (variable))
SELECT DISTINCT instance, instance_name(naming, class, id) || '.' || name
FROM near SEMI JOIN read USING (component) JOIN instance ON instance = changed
ORDER BY ALL
LIMIT most_faults();
