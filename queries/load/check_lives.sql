-- What does not fit the instances' lives.
-- Reads:   life, variable, timed_arc, chain, definition, attribute, slot, all_finding, action
-- Returns: (instance, message, hint), one row per fault
WITH RECURSIVE named AS (SELECT instance, instance_name(naming, class, id) AS owner FROM instance),
mortal AS MATERIALIZED (FROM variable JOIN life USING (instance) JOIN attribute USING (attribute) WHERE NOT static),
-- A factor on a multiple slot goes without the members that do not exist at its step.
walk(chain, route, class, depth, multiple) AS (
    SELECT chain, route, class, 0, false FROM chain JOIN definition USING (definition) JOIN attribute USING (attribute)
    WHERE role = 'factor'
    UNION ALL
    SELECT chain, route, target, depth + 1, slot.multiple
    FROM walk JOIN slot ON slot.class = walk.class AND slot.slot = split_part(route, '.', depth + 1)
),
reading AS (
    SELECT
        r.instance, route, mortal.instance AS target, mortal.first_step, mortal.last_step,
        greatest(coalesce(own.first_step, 0) + (r.cpt <> r.first_cpt AND NOT initial)::INTEGER, arc.first_step) - previous::INTEGER
            AS first_read,
        least(CASE WHEN initial THEN coalesce(own.first_step, 0) ELSE own.last_step END, arc.last_step) - previous::INTEGER AS last_read
    FROM timed_arc AS arc
    JOIN mortal ON mortal.variable = parent
    JOIN chain USING (chain)
    JOIN definition ON definition.definition = chain.definition
    JOIN variable AS r ON r.variable = child
    LEFT JOIN life AS own ON own.instance = r.instance
    WHERE function IS NULL AND route <> '' AND chain.chain NOT IN (SELECT chain FROM walk WHERE multiple)
)
SELECT instance, format('the last_step of {} is before its first_step', owner), 'correct one of them.'
FROM life JOIN named USING (instance) WHERE last_step < first_step
UNION
SELECT
    reading.instance,
    format('{}.{} reads {} at step {}, outside its life', named.owner, route, t.owner,
        CASE WHEN first_read < first_step THEN first_read ELSE greatest(first_read, last_step + 1) END),
    'give the reader a first_step and a last_step within that life, or another link from that step on.'
FROM reading JOIN named USING (instance) JOIN named AS t ON t.instance = target
WHERE first_read <= last_read AND (first_read < first_step OR last_read > last_step)
UNION
SELECT
    instance, format('the stored finding on {}.{}@{} is outside the life of its instance', owner, name, step),
    'retract it first.'
FROM all_finding JOIN mortal USING (variable) JOIN named USING (instance) WHERE step NOT BETWEEN first_step AND last_step
UNION
SELECT
    instance, format('the stored action on {}.{}@{} is outside the life of its instance', owner, name, step),
    'retract it first.'
FROM action JOIN mortal USING (variable) JOIN named USING (instance) WHERE step NOT BETWEEN first_step AND last_step
ORDER BY 1, 2
LIMIT 11;
