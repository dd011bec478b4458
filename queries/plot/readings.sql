-- The readings of the instances of each panel, with the given findings in place of the stored ones.
-- Reads:   all_finding, variable, attribute, label, owner(panel, instance), given(step, variable, state)
-- Params:  $first and $last, the steps shown
-- Returns: (panel, attribute, state, steps, counts); the state is NULL for findings that allow several
WITH used AS (
    SELECT step, variable, state FROM all_finding ANTI JOIN given USING (step, variable)
    UNION ALL
    SELECT step, variable, state FROM given
),
reading AS (
    SELECT panel, name, type, step, CASE WHEN count(*) = 1 THEN min(state) END AS state
    FROM used JOIN variable USING (variable) JOIN (SELECT DISTINCT * FROM owner) USING (instance) JOIN attribute USING (attribute)
    WHERE step BETWEEN $first AND $last
    GROUP BY panel, name, type, step, variable
),
tally AS (
    SELECT panel, name, if(is_numeric(type), '', label) AS label, step, min(state) AS state, count(*) AS readings
    FROM reading LEFT JOIN label USING (type, state) GROUP BY ALL
)
SELECT panel, name, label, list(step ORDER BY step), list(readings ORDER BY step)
FROM tally GROUP BY panel, name, label ORDER BY panel, name, min(state), label;
