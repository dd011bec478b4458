-- The members of the JSON object of states, one line per variable.
SELECT
    CASE WHEN (rank, step) = (SELECT min((rank, step)) FROM answer_run) THEN ' ' ELSE ',' END
    || to_json(name) || ': ' || to_json(state)
FROM answer ORDER BY rank, step
