-- Stored instances whose links change although there are readings in their components.
-- Reads:   link_change, placement, variable, all_finding
-- Returns: (instance name)
SELECT DISTINCT instance_name(naming, instance.class, id)
FROM link_change JOIN placement USING (instance) JOIN instance USING (instance)
SEMI JOIN (FROM variable SEMI JOIN (FROM all_finding WHERE step >= 0) USING (variable)) USING (component)
ORDER BY 1;
