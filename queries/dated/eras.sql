-- Cut the time of each affected instance into eras, within which its tables stay the same, and find those tables.
-- Reads:   affected, timed_link, span, life, fixed_path, and the model's tables
-- Writes:  timed_reach, like `span`, with a row for each instance that a route leads to; the empty route leads to itself;
--          era(instance, class, first_step, last_step, era), only of the instances that have several;
--          era_table, with the definition of each attribute in each era, or NULL where none can be grounded
-- Params:  $most, the faults to list
-- Returns: (instance, message), one row per variable that needs a table and has none
CREATE OR REPLACE TEMP VIEW effect_input AS
SELECT class, array_to_string(names, '.') AS name, coalesce(array_to_string(names[:-2], '.'), '') AS route, names[-1] AS own_name
FROM fixed_path WHERE kind = 'effect';

CREATE OR REPLACE TEMP TABLE followed AS  -- `shapes` says whether the route bears on tables, and not just on arcs
SELECT class, route, bool_or(shapes) AS shapes FROM (
    SELECT class, route, function IS NULL AS shapes FROM chain JOIN definition USING (definition) JOIN attribute USING (attribute)
    UNION ALL SELECT class, regexp_replace(name, '\.[^.]*$', ''), true FROM linked_parameter
    UNION ALL SELECT class, route, true FROM per_table JOIN definition USING (definition) JOIN attribute USING (attribute)
    UNION ALL SELECT class, route, true FROM effect_input
    UNION ALL SELECT class, '', true FROM class
)
GROUP BY ALL;

CREATE OR REPLACE TEMP TABLE timed_reach AS
WITH RECURSIVE links AS MATERIALIZED (FROM timed_link),
walk(instance, route, depth, target, first_step, last_step) AS (
    SELECT instance, route, 0, instance, 0, 1 << 30 FROM affected JOIN followed USING (class)
    UNION
    SELECT walk.instance, route, depth + 1, l.target, greatest(walk.first_step, l.first_step), least(walk.last_step, l.last_step)
    FROM walk JOIN links AS l ON l.instance = walk.target AND l.slot = split_part(route, '.', depth + 1)
    WHERE walk.first_step <= l.last_step AND l.first_step <= walk.last_step
),
piece AS (
    SELECT instance, route AS name, target, NULL::VARCHAR AS value, first_step, last_step
    FROM walk WHERE split_part(route, '.', depth + 1) = ''
)
SELECT instance, name AS route, target, first_step, last_step FROM joined_spans(piece);

CREATE OR REPLACE TEMP VIEW read_parameter AS  -- `own_name` is what the instance at the end of the route calls it
SELECT class, name, '' AS route, name AS own_name FROM parameter
UNION ALL
SELECT class, name, regexp_replace(name, '\.[^.]*$', ''), regexp_extract(name, '[^.]*$') FROM linked_parameter
UNION
FROM effect_input;

CREATE OR REPLACE TEMP TABLE era AS
WITH reach AS (FROM timed_reach JOIN affected USING (instance)),
border AS (
    SELECT instance, class, unnest([first_step, last_step + 1]) AS step FROM reach JOIN followed USING (class, route) WHERE shapes
    UNION
    SELECT reach.instance, class, unnest([span.first_step, span.last_step + 1])
    FROM reach JOIN read_parameter USING (class, route) JOIN span ON span.instance = reach.target AND span.name = own_name
)
SELECT
    instance, class, step AS first_step, coalesce(lead(step) OVER (PARTITION BY instance ORDER BY step) - 1, 1 << 30) AS last_step,
    ~(instance << 24 | step) AS era
FROM border WHERE step < 1 << 30
QUALIFY count(*) OVER (PARTITION BY instance) > 1;

CREATE OR REPLACE TEMP VIEW era_reach AS
SELECT era, route, target
FROM era JOIN timed_reach AS r ON r.instance = era.instance AND era.first_step BETWEEN r.first_step AND r.last_step;

CREATE OR REPLACE TEMP TABLE era_table AS
WITH option AS (
    SELECT era.*, attribute, static, initial, definition, rank, function FROM era JOIN attribute USING (class) JOIN definition USING (attribute)
),
blocked AS (
    SELECT era, definition, min(route) AS route
    FROM option JOIN chain USING (definition) ANTI JOIN era_reach USING (era, route) WHERE function IS NULL GROUP BY ALL
)
SELECT
    era, instance, first_step, last_step, attribute, static, initial,
    min(definition) FILTER (route IS NULL) AS definition, arg_max(route, rank) AS route
FROM option LEFT JOIN blocked USING (era, definition)
GROUP BY era, instance, first_step, last_step, attribute, static, initial;

WITH lacking AS (
    SELECT
        t.*, coalesce(life.first_step, 0) AS born,
        CASE WHEN static THEN 0 ELSE born + (NOT initial AND attribute IN (SELECT attribute FROM definition WHERE initial))::INTEGER END AS first_use,
        CASE WHEN static THEN 0 WHEN initial THEN born ELSE coalesce(life.last_step, 1 << 30) END AS last_use
    FROM era_table AS t LEFT JOIN life USING (instance) WHERE definition IS NULL
)
SELECT instance, format(
    '{0}.{1} is not set at {3}, but {0}.{2} needs it',
    instance_name(naming, i.class, id), route, name, step_text(min(greatest(first_step, first_use)))
)
FROM lacking JOIN instance AS i USING (instance) JOIN attribute USING (attribute)
WHERE greatest(first_step, first_use) <= least(last_step, last_use)
GROUP BY instance, naming, i.class, id, route, name
ORDER BY ALL
LIMIT $most;
