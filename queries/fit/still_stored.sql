-- How many of some findings are stored.
-- Reads:   wanted(instance, name, step, state), as some_findings.sql gives them; all_finding, variable, attribute
-- Returns: their number
SELECT count(*) FROM wanted JOIN variable USING (instance) JOIN attribute USING (attribute, name) JOIN all_finding USING (variable, step, state);
