-- Some of the instances with readings that link to $instance, each with the steps from $first to $last at which it does.
-- Returns: (instance, id, steps), at most $count
WITH linked AS (
    SELECT instance, unnest(range(greatest(first_step, $first), least(last_step, $last) + 1)) AS step
    FROM timed_link ANTI JOIN guarded_link USING (instance, slot, target) WHERE target = $instance AND NOT derived
),
observed AS (
    SELECT instance, step FROM all_finding JOIN variable USING (variable) SEMI JOIN linked USING (instance, step)
    WHERE step BETWEEN $first AND $last
)
SELECT instance, id, list(DISTINCT step) FROM linked SEMI JOIN observed USING (instance) JOIN instance USING (instance)
GROUP BY instance, id ORDER BY instance LIMIT $count;
