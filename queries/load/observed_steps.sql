-- The steps at which the variables of `wanted(item, variable, first, last)` have a finding or an action, within their ranges.
-- Returns: (item, step), where `item` is that of the row of `wanted`
SELECT DISTINCT item, step
FROM (SELECT variable, step FROM all_finding UNION ALL SELECT variable, step FROM action) JOIN wanted USING (variable)
WHERE step BETWEEN first AND last;
