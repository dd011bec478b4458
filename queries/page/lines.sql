-- The lines that the map has at some step: the instances that join two others, and all further links.
-- Params:  $cls, $first and $second: the classes whose instances are lines, each with its two slots;
--          $least, the probability from which a candidate is likely, if it is not the likeliest
-- Returns: (one, other, carrier, first_step, last_step, is_sure), where the carrier is the instance that the line
--          stands for, or -1. A link that is not sure is a likely candidate before any evidence.
WITH joining AS (SELECT unnest($cls::VARCHAR[]) AS class, unnest($first::VARCHAR[]) AS a, unnest($second::VARCHAR[]) AS b),
held AS (FROM timed_link JOIN instance USING (instance)),
likely AS (
    SELECT instance, slot, target, derived, first_step, last_step, owner IS NULL AS is_sure
    FROM timed_link LEFT JOIN (SELECT instance, slot, target, owner FROM guarded_link) USING (instance, slot, target)
    UNION ALL
    SELECT instance, slot, target, derived, 0, 1 << 30, false FROM guarded_link WHERE target IS NOT NULL AND probability >= $least
),
carried AS (
    SELECT
        near.target AS one, far.target AS other, near.instance AS carrier,
        greatest(near.first_step, far.first_step) AS first_step, least(near.last_step, far.last_step) AS last_step,
        true AS is_sure
    FROM joining JOIN held AS near ON near.class = joining.class AND near.slot = a
    JOIN held AS far ON far.instance = near.instance AND far.slot = b
    WHERE near.target <> far.target AND near.first_step <= far.last_step AND far.first_step <= near.last_step
)
FROM carried
UNION
SELECT least(likely.instance, target), greatest(likely.instance, target), -1, first_step, last_step, is_sure
FROM likely JOIN instance USING (instance) JOIN (SELECT class, slot, multiple FROM slot) USING (class, slot)
-- A slot that a rule fills with many targets, such as all that lies upstream, would hide the network.
WHERE NOT (derived AND multiple) AND likely.instance NOT IN (SELECT carrier FROM carried)
    AND target NOT IN (SELECT carrier FROM carried)
ORDER BY ALL;
