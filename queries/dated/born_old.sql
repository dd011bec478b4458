-- The new instances with a memory of which no row says when they begin, although later readings than of step 0 are stored.
-- Reads:   located, header, all_finding, and the model's tables
-- Params:  $first_new, the first instance that this write has added
-- Returns: (instance, name, the last step with a reading)
SELECT instance, instance_name(naming, class, id), step_text(last)
FROM instance, (SELECT max(step) AS last FROM all_finding)
WHERE instance >= $first_new AND last > 0
    AND class IN (SELECT class FROM chain JOIN definition USING (definition) JOIN attribute USING (attribute) WHERE previous AND route = '')
    AND instance NOT IN (SELECT instance FROM located SEMI JOIN (FROM header WHERE name = 'first_step') USING (source))
    AND instance NOT IN (SELECT instance FROM located WHERE step = 0)  -- such a row says that it was there from the start
ORDER BY instance
LIMIT most_faults();
