-- Marginals for CSV and Parquet: a row for each state, and one for each numeric variable.
-- The columns are those of the result's layout.
SELECT {columns} FROM (FROM answer UNION ALL BY NAME SELECT *, {exact} AS exact FROM answer_number) ORDER BY rank, step, outcome
