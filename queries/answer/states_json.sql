-- The members of the JSON object of states, one line per variable.
SELECT CASE WHEN row = 0 THEN ' ' ELSE ',' END || to_json(name) || ': ' || to_json(state) FROM answer ORDER BY row
