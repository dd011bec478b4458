-- The instances that $instance links to, and those that link to it.
-- Returns: (outward, class, slot, count, first), a row for each slot; `first` has up to $count of the instances
WITH near AS (
    SELECT true AS outward, slot, target AS instance FROM link WHERE instance = $instance
    UNION ALL
    SELECT false, slot, instance FROM link WHERE target = $instance
)
SELECT outward, class, slot, count(*), min(instance, $count)
FROM near JOIN instance USING (instance) GROUP BY outward, class, slot ORDER BY outward DESC, class, slot;
