-- Every probability, in the order of the rows.
SELECT probability FROM answer_cell ORDER BY rank, step, outcome
