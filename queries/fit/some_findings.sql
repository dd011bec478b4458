-- A sample of the stored findings, named in a way that outlasts a change of the model.
-- Reads:   all_finding, variable, attribute
-- Params:  $most
-- Returns: (instance, name, step, state)
SELECT instance, name, step, state
FROM (FROM all_finding ORDER BY hash(variable, step) LIMIT $most) JOIN variable USING (variable) JOIN attribute USING (attribute)
ORDER BY ALL;
