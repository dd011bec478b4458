-- A joint state for CSV and Parquet, one row per variable.
-- The columns are those of the result's layout, and the view is `answer` or `coded_answer`.
SELECT {columns} FROM {answer} ORDER BY rank, step
