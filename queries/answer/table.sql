-- An answer for CSV and Parquet, one row per cell. The columns are those of the result's layout.
SELECT {columns} FROM answer ORDER BY rank, step, outcome
