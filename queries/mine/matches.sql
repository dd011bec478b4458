-- The stored matches, as far as they lie among `wanted(instance)`.
-- Returns: (match, instance)
SELECT match, instance FROM match SEMI JOIN wanted USING (instance) ORDER BY match, position;
