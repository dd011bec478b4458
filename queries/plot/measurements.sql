-- The measurements of $instance from step $first to step $last, with the given findings in place of the stored ones.
-- Reads:   all_finding, variable, attribute, given(step, variable, measurement)
-- Returns: (attribute, steps, values), by the attribute's name
WITH used AS (
    SELECT step, variable, measurement FROM all_finding ANTI JOIN given USING (step, variable)
    UNION ALL
    SELECT DISTINCT step, variable, measurement FROM given
)
SELECT name, list(step ORDER BY step), list(measurement ORDER BY step)
FROM used JOIN variable USING (variable) JOIN attribute USING (attribute)
WHERE instance = $instance AND step BETWEEN $first AND $last AND isfinite(measurement)
GROUP BY name ORDER BY name;
