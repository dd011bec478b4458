-- Each variable's name and first outcome.
SELECT name, outcome FROM answer WHERE leads ORDER BY rank, step
