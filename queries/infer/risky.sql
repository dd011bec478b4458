-- The findings that can make evidence impossible: those to which some row of their table gives probability zero.
-- Reads:   allowed(variable, state), variable, cpt, entry, definition, attribute, label
-- Returns: (variable, component)
WITH subject AS (FROM allowed JOIN variable USING (variable)),
zero AS (
    SELECT DISTINCT cpt, cell % states AS state
    FROM entry
    JOIN cpt USING (cpt)
    JOIN definition USING (definition)
    JOIN attribute USING (attribute)
    JOIN (SELECT type, count(*) AS states FROM label GROUP BY type) USING (type)
    WHERE probability = 0
)
SELECT variable, component FROM subject SEMI JOIN zero USING (cpt, state)
UNION
SELECT variable, component FROM subject SEMI JOIN (FROM cpt WHERE cells = 0) USING (cpt);  -- aggregates
