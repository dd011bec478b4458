-- Those of the static `wanted(variable)` that a temporal variable reads.
SELECT DISTINCT parent AS variable
FROM timed_arc SEMI JOIN wanted ON wanted.variable = parent
JOIN variable ON variable.variable = child LEFT JOIN attribute USING (attribute)
WHERE NOT coalesce(static, attribute = (SELECT count(*) FROM attribute));  -- a gate has no attribute there
