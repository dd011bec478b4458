-- Each value of a parameter, with the steps at which it holds. Between its spans it has its default.
-- Fields:  name
-- Returns: the columns of `varying_slot.sql`
WITH dated AS (SELECT instance, value::DOUBLE AS value, first_step, last_step FROM span WHERE name = {name} AND target IS NULL),
gap AS (
    SELECT instance, last_step + 1 AS first, coalesce(lead(first_step) OVER (PARTITION BY instance ORDER BY last_step) - 1, 1 << 30) AS last
    FROM (SELECT instance, first_step, last_step FROM dated UNION SELECT instance, -1, -1 FROM dated)
    QUALIFY first <= last
)
SELECT instance AS c0, number_text(value) AS c1, first_step, last_step, -1 AS owner, -1 AS ordinal, -1 AS state, '' AS type
FROM (
    FROM dated
    UNION ALL
    SELECT instance, default_value, first, last FROM gap JOIN instance USING (instance) JOIN parameter USING (class) WHERE name = {name}
    UNION ALL
    SELECT instance, value, 0, 1 << 30 FROM parameter_value ANTI JOIN dated USING (instance) WHERE name = {name}
)
WHERE value IS NOT NULL
