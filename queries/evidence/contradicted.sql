-- The components in which a finding may contradict an action on its own variable. Stored findings before step $since
-- are passed over, since their components are flagged if they do.
-- Reads:   scope(component), given(step, variable), action, all_finding, conflict
-- Returns: (component)
WITH doubted AS (
    SELECT variable
    FROM (FROM action WHERE step >= $since) AS a JOIN (FROM all_finding WHERE step >= $since) AS f USING (step, variable)
    WHERE a.state <> f.state
    UNION ALL
    SELECT variable FROM action SEMI JOIN given USING (step, variable)
)
SELECT component FROM (SELECT component FROM variable SEMI JOIN doubted USING (variable) UNION SELECT component FROM conflict)
SEMI JOIN scope USING (component);
