-- The variables of an answer.
SELECT rank, step, instance, number AS attribute FROM answer_cell WHERE leads ORDER BY ALL
