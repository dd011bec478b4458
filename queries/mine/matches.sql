-- The stored matches, as far as they lie among `wanted(instance)`.
-- Params:  $least, the fewest matches that a pattern must have
-- Returns: (match, instance)
WITH frequent AS (SELECT pattern FROM match WHERE position = 1 GROUP BY pattern HAVING count(*) >= $least)
SELECT match, instance FROM match SEMI JOIN frequent USING (pattern) SEMI JOIN wanted USING (instance)
ORDER BY match, position;
