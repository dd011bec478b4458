-- Every entry of `density_entries`, under the names that `cpt_entries` has for such columns. Needs the views.
-- Returns: (definition, class, attribute, parent_states as JSON, parameter, value, learned), in the order of the view
SELECT
    definition, class, attribute, to_json(parent_states)::VARCHAR AS parent_states, term AS parameter, value, learned
FROM (SELECT definition FROM density_value WHERE now IS NOT NULL ORDER BY definition, cell)
POSITIONAL JOIN density_entries;
