-- The paths on which an option meets a slot that is not set.
-- Returns: (option, path), in order
SELECT DISTINCT option, path FROM option JOIN read_chain USING (definition) JOIN path USING (instance, route)
WHERE target IS NULL AND NOT is_last ORDER BY ALL;
