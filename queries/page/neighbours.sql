-- The instances that $instance links to, and those that link to it, surely or perhaps, at step $step.
-- Returns: (outward, class, slot, count, first), a row for each slot; `first` has up to $count of the instances
WITH possible AS NOT MATERIALIZED (
    SELECT instance, slot, target FROM timed_link WHERE $step BETWEEN first_step AND last_step
    UNION ALL SELECT instance, slot, target FROM candidate
),
near AS (
    SELECT true AS outward, slot, target AS instance FROM possible WHERE instance = $instance AND target IS NOT NULL
    UNION
    SELECT false, slot, instance FROM possible WHERE target = $instance
)
SELECT outward, class, slot, count(*), min(instance, $count)
FROM near JOIN instance USING (instance) ANTI JOIN (FROM life WHERE $step NOT BETWEEN first_step AND last_step) USING (instance)
GROUP BY outward, class, slot ORDER BY outward DESC, class, slot;
