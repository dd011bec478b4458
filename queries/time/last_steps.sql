-- The last step with evidence of each of `wanted(instance)`. One without any takes that of its component, kept within
-- its own life, or else its first step.
-- Reads:   all_finding, action, given(variable, step), variable, placement, life
-- Params:  $until, the last step whose evidence counts
-- Returns: (instance, step), in order
WITH asked AS (FROM wanted JOIN placement USING (instance)),
ours AS MATERIALIZED (SELECT variable, instance, component FROM variable SEMI JOIN asked USING (component)),
latest AS (
    SELECT variable, max(step) AS step
    FROM (SELECT variable, step FROM all_finding UNION ALL SELECT variable, step FROM action UNION ALL SELECT variable, step FROM given)
    SEMI JOIN ours USING (variable)
    WHERE step BETWEEN 0 AND $until
    GROUP BY ALL
),
own AS MATERIALIZED (SELECT instance, component, max(step) AS step FROM latest JOIN ours USING (variable) GROUP BY ALL),
shared AS (SELECT component, max(step) AS step FROM own GROUP BY ALL)
SELECT asked.instance, greatest(least(coalesce(own.step, shared.step, 0), last_step), first_step)::BIGINT AS step
FROM asked LEFT JOIN own USING (instance) LEFT JOIN shared ON shared.component = asked.component LEFT JOIN life USING (instance)
ORDER BY ALL;
