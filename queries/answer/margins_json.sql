-- The members of the JSON object of margins, one line per variable: the largest over its states.
SELECT
    CASE WHEN (rank, step) = (SELECT min((rank, step)) FROM answer_run) THEN ' ' ELSE ',' END || to_json(any_value(name))
    || ': ' || to_json(max(margin))
FROM answer GROUP BY rank, step ORDER BY rank, step
