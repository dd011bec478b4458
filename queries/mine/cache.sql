-- Every cached table.
-- Returns: (key, value), in order
SELECT key, unnest(log_values) AS value FROM cached_factor;
