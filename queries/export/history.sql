-- The actions, and the readings that keep a time of their own, under the names that an export gives to variables. A row
-- without a state has the time of a dated value.
-- Reads:   reading, action, dated_value, exported, variable, attribute, label
-- Returns: the columns of `history_file.py`
SELECT
    variable_name(naming, written, id, name) AS target, step, seconds, label AS state, weight AS likelihood, measurement, is_action
FROM (SELECT *, false AS is_action FROM reading UNION ALL BY NAME SELECT *, true AS is_action FROM action) AS stored
JOIN variable USING (variable) JOIN exported USING (instance) JOIN attribute USING (attribute) JOIN label USING (type, state)
UNION ALL BY NAME
SELECT DISTINCT variable_name(naming, written, id, name) AS target, step, seconds
FROM dated_value JOIN exported USING (instance) WHERE seconds > 0
ORDER BY step, target, is_action, seconds, state
