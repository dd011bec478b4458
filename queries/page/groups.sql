-- One page of groups, those with the strongest suspects first. It follows membership.sql.
-- Reads:   suspect(instance, score, probability)
-- Returns: (value, members, suspects, probability, groups), with the probability of its strongest suspect
SELECT value, count(*), count(score), coalesce(arg_max(probability, score), 0), count(*) OVER ()
FROM membership LEFT JOIN standing USING (instance)
GROUP BY value ORDER BY round(sum(score), 9) DESC NULLS LAST, value LIMIT $count OFFSET $offset;
