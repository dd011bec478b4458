-- The findings that no table can hold.
-- Reads:   exported_finding, exported, label
-- Returns: (name, label, likelihoods); a finding has either a label or a likelihood for each state
WITH domain AS (SELECT type, count(*) AS states FROM label GROUP BY type)
SELECT
    variable_name(naming, written, id, name) || CASE WHEN step < 0 THEN '' ELSE '@' || step END,
    label,
    CASE WHEN label IS NULL THEN list_transform(range(states), lambda state: coalesce(weights[state::INTEGER], 0)) END
FROM exported_finding JOIN exported USING (instance) JOIN domain USING (type)
WHERE NOT is_cell
ORDER BY step, variable;
