-- The findings on `wanted(attribute)`, up to step $last.
-- Returns: (step, variable, measurement, attribute, instance, component)
SELECT step, variable, measurement, attribute, instance, component
FROM all_finding JOIN (FROM variable SEMI JOIN wanted USING (attribute)) USING (variable)
WHERE step <= $last;
