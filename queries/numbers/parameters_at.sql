-- The parameter $name of each of `wanted(row, instance, step)` at that step.
-- Returns: (row, value), where it changes over time; a blank is NULL
SELECT row, coalesce(span.value::DOUBLE, default_value) AS value
FROM wanted SEMI JOIN (FROM span WHERE name = $name) USING (instance) JOIN instance USING (instance)
JOIN parameter ON parameter.class = instance.class AND parameter.name = $name
LEFT JOIN span ON span.instance = wanted.instance AND span.name = $name AND step BETWEEN first_step AND last_step;
