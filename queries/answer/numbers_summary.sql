-- Numeric variables for people, one row each. Six digits count.
SELECT name AS variable, printf('%.6g', COLUMNS('^(mean|sd|q\d\d)$')), printf('±%.2g', margin) AS margin
FROM answer_number ORDER BY rank, step
