-- A joint state for CSV and Parquet, one row per variable.
SELECT class, instance, attribute, time, state, exact FROM answer ORDER BY rank, step
