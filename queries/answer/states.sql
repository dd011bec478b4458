-- A joint state for CSV and Parquet, one row per variable.
SELECT class, instance, attribute, state, exact FROM answer ORDER BY row
