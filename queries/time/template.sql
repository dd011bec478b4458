-- The variables of one step in the components of `scope(component)`, with their lives. When $counting, a population
-- has only the member that stands in for it, and those of `named(instance, first, last)`, alive just in that range.
-- Returns: (variable, attribute, instance, component, cpt, first_cpt, first_step, last_step, stands_in)
WITH wanted AS (
    SELECT *, $counting AND population IS NOT NULL AS counted FROM variable SEMI JOIN scope USING (component)
    WHERE NOT $counting OR population IS NULL OR population = instance
    UNION ALL
    SELECT *, true FROM variable SEMI JOIN named USING (instance) SEMI JOIN scope USING (component) WHERE population <> instance
)
SELECT
    variable, attribute, instance, component, cpt, first_cpt,
    greatest(coalesce(first_step, 0), CASE WHEN counted THEN coalesce(named.first, 1) ELSE 0 END) AS first_step,
    least(coalesce(last_step, 1 << 30), CASE WHEN counted THEN coalesce(named.last, 0) ELSE 1 << 30 END) AS last_step,
    counted AND population = instance AS stands_in
FROM wanted LEFT JOIN life USING (instance) LEFT JOIN named USING (instance);
