-- The members of the JSON object of marginals, one line per variable.
SELECT
    CASE WHEN variable = 0 THEN ' ' ELSE ',' END || to_json(any_value(name)) || ': {'
    || string_agg(to_json(state) || ': ' || to_json(probability), ', ' ORDER BY row) || '}'
FROM answer GROUP BY variable ORDER BY variable
