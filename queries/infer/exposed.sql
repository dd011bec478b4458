-- The components whose evidence could be impossible: those with a finding, and with a zero in a table that is
-- observed or undirected. An aggregate counts as having zeros. A density has none. Usually there is no such component.
-- Reads:   scope(component), given(variable), all_finding, variable, and the model's tables
-- Returns: (component), in order
WITH zero AS MATERIALIZED (
    SELECT DISTINCT cpt FROM entry WHERE probability = 0 AND cpt NOT IN (SELECT definition FROM density)
    UNION ALL SELECT cpt FROM cpt WHERE cells = 0
),
ours AS MATERIALIZED (
    SELECT variable, component, attribute FROM variable SEMI JOIN scope USING (component)
    WHERE cpt IN (FROM zero) OR first_cpt IN (FROM zero) OR is_gate(cpt)
        OR variable IN (SELECT variable FROM past_table WHERE cpt IN (FROM zero))
),
seen AS (SELECT variable FROM all_finding UNION ALL FROM given),
undirected AS (SELECT DISTINCT component FROM ours SEMI JOIN (FROM attribute WHERE role = 'factor') USING (attribute))
SELECT component FROM ours SEMI JOIN seen USING (variable)
UNION
SELECT component FROM variable SEMI JOIN undirected USING (component) SEMI JOIN seen USING (variable)
ORDER BY component;
