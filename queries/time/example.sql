-- The instance of a class that is most like a new one.
-- Params:  $cls
-- Returns: (instance, prefix, first_step, is_plain, stands_alone), or no row
WITH ours AS (FROM member JOIN (SELECT instance, component FROM placement) USING (instance) WHERE ancestor = $cls),
crowded AS (SELECT component FROM placement GROUP BY ALL HAVING count(*) > 1),
peculiar AS (
    SELECT instance FROM variable WHERE greatest(cpt, first_cpt) > (SELECT max(definition) FROM definition)
    UNION ALL SELECT instance FROM past_table
)
SELECT
    instance, variable_name(naming, ours.class, id, ''), coalesce(first_step, 0), naming = 'plain',
    ours.class = $cls AND component NOT IN (FROM crowded) AND instance NOT IN (FROM peculiar) AS stands_alone
FROM ours LEFT JOIN life USING (instance)
ORDER BY stands_alone DESC, instance
LIMIT 1;
