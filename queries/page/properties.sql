-- The properties of $instance at step $step. It follows labels.sql.
-- Returns: (name, value), at most $count
SELECT name, value FROM property_at($step) WHERE instance = $instance ORDER BY name LIMIT $count;
