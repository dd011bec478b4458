-- Marginals for CSV and Parquet, one row per state.
SELECT class, instance, attribute, state, probability, exact FROM answer ORDER BY row
