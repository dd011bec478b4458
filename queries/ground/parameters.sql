-- The parameter values that instances set, and those of the instances that their formulas reach.
-- Reads:   parameter_value, instance, linked_parameter, link
-- Returns: (class, name, instances, values), one row per parameter that has such a value
WITH RECURSIVE walk(instance, class, name, target, rest) AS (
    SELECT instance, class, name, instance, string_split(name, '.') FROM linked_parameter JOIN instance USING (class)
    UNION ALL
    SELECT walk.instance, class, name, link.target, rest[2:]
    FROM walk JOIN link ON link.instance = walk.target AND slot = rest[1]
    WHERE len(rest) > 1
),
setting AS (
    SELECT class, name, instance, value FROM parameter_value WHERE NOT is_default
    UNION ALL
    SELECT walk.class, walk.name, walk.instance, value
    FROM walk JOIN parameter_value AS reached ON reached.instance = target AND reached.name = rest[1]
    WHERE len(rest) = 1
    UNION ALL  -- a past era counts as an instance
    SELECT class, name, era, value FROM past_parameter JOIN instance USING (instance)
)
SELECT class, name, list(instance) AS instances, list(value) AS values FROM setting GROUP BY ALL;
