-- The actions, and the readings that keep a time of their own, under the names that an export gives to variables.
-- Reads:   reading, action, exported, variable, attribute, label
-- Returns: the columns of `history_file.py`
SELECT
    variable_name(naming, written, id, name) AS target, step, seconds, label AS state, weight AS likelihood, measurement, is_action
FROM (SELECT *, false AS is_action FROM reading UNION ALL BY NAME SELECT *, true AS is_action FROM action) AS stored
JOIN variable USING (variable) JOIN exported USING (instance) JOIN attribute USING (attribute) JOIN label USING (type, state)
ORDER BY step, variable, is_action, seconds, stored.state
