-- Every entry of `cpt_entries` with its table and cell. Lists and maps come as JSON. Needs the views.
-- Returns: (cpt, cell, definition, and the columns of cpt_entries), in the order of cpt and cell
SELECT cpt, cell, definition, shown.*
FROM (
    SELECT cpt, cell, definition
    FROM entry JOIN cpt USING (cpt) JOIN definition USING (definition) JOIN attribute USING (attribute)
    WHERE (type <> '(factor)' OR definition IN (SELECT definition FROM chain)) AND cpt NOT IN (SELECT cpt FROM cpt_example)
        AND NOT is_numeric(type)
        AND role <> 'auxiliary'
    ORDER BY cpt, cell
)
POSITIONAL JOIN (
    SELECT * REPLACE (to_json(parent_states)::VARCHAR AS parent_states, to_json(parameters)::VARCHAR AS parameters)
    FROM cpt_entries
) AS shown;
