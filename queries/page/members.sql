-- One page of the members of the group $value, the strongest suspects first. It follows membership.sql.
-- Reads:   suspect(instance, score, probability)
-- Returns: (instance, members)
SELECT instance, count(*) OVER () FROM membership LEFT JOIN standing USING (instance)
WHERE value = $value ORDER BY score DESC NULLS LAST, instance LIMIT $count OFFSET $offset;
