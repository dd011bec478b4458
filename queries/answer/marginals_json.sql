-- The members of the JSON object of marginals, one line per variable.
SELECT
    CASE WHEN (rank, step) = (SELECT min((rank, step)) FROM answer_run) THEN ' ' ELSE ',' END || to_json(any_value(name))
    || ': {' || string_agg(to_json(state) || ': ' || to_json(probability), ', ' ORDER BY outcome) || '}'
FROM answer GROUP BY rank, step ORDER BY rank, step
