-- The parameter values that instances set.
-- Reads:   property, instance, parameter
-- Returns: (class, name, instances, values), one row per parameter that some instance sets
SELECT class, name, list(instance) AS instances, list(value::DOUBLE) AS values
FROM property JOIN instance USING (instance) JOIN parameter USING (class, name)
GROUP BY ALL;
