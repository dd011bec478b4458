-- What can make evidence impossible: findings to which some row of their table gives probability zero, and
-- undirected factors with a zero. Usually there is none.
-- Reads:   scope(component), given(step, variable, state), all_finding, variable, and the model's tables
-- Params:  $until, the last step whose findings count
-- Returns: (step, variable, instance, component); an undirected factor has step -1
WITH shape AS (
    SELECT cpt, cells, function, role, states
    FROM cpt JOIN definition USING (definition) JOIN attribute USING (attribute)
    JOIN (SELECT type, count(*) AS states FROM label GROUP BY type) USING (type)
),
zero AS MATERIALIZED (
    SELECT DISTINCT
        cpt, role,
        -- In a noisy table the leak can give any state, unless a cause always has an effect. -1 stands for any.
        CASE WHEN function IS NULL OR cell >= cells - states THEN cell % states ELSE -1 END AS state
    FROM entry JOIN shape USING (cpt)
    WHERE probability = 0 AND (
        function IS NULL OR cell >= cells - states OR cell % states = CASE function WHEN 'noisy_max' THEN 0 ELSE states - 1 END
    )
    UNION ALL
    SELECT cpt, role, -1 FROM shape WHERE cells = 0  -- aggregates
),
exposed AS MATERIALIZED (
    SELECT variable, instance, component, role, state FROM variable SEMI JOIN scope USING (component) JOIN zero USING (cpt)
    UNION ALL
    SELECT variable, instance, component, role, state FROM variable SEMI JOIN scope USING (component)
    JOIN zero ON zero.cpt = first_cpt WHERE first_cpt <> variable.cpt
)
SELECT step, variable, instance, component
FROM (SELECT step, variable, state FROM all_finding UNION ALL FROM given) AS f JOIN exposed USING (variable)
WHERE exposed.state IN (f.state, -1) AND step <= $until
UNION
SELECT -1, variable, instance, component FROM exposed WHERE role = 'factor';
