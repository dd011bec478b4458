-- The group of each instance of the class $class at step $step: the id in its slot $name, its property of that name, or ''.
-- It is the first step of the statements groups.sql and members.sql.
WITH ours AS (
    SELECT instance FROM instance ANTI JOIN (FROM life WHERE $step NOT BETWEEN first_step AND last_step) USING (instance)
    WHERE class = $class
),
membership AS (
    SELECT link.instance, id AS value FROM timed_link AS link SEMI JOIN ours USING (instance) JOIN instance ON instance.instance = target
    WHERE slot = $name AND $step BETWEEN first_step AND last_step
    UNION ALL SELECT instance, value FROM property_at($step) SEMI JOIN ours USING (instance) WHERE name = $name
    UNION ALL SELECT instance, '' FROM ours WHERE $name = ''
),
standing AS (SELECT instance, max(score) AS score, arg_max(probability, score) AS probability FROM suspect GROUP BY instance)
