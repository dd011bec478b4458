-- Follow the chains that may pass through an uncertain link, and find the tables that may then apply.
-- Reads:   guarded_link, link, placement, and the model's tables
-- Writes:  guard, the uncertain links with numbers;
--          path(path, instance, route, target, guards): one way along a route, which is there if all its guards hold.
--            It has no target if it meets a slot that is not set;
--          option(option, child, instance, attribute, initial, definition, rank, is_last): a table that may apply to a
--            variable that reads an uncertain link. The last applies wherever no earlier one does
-- Returns: (instance, message), one row per variable that may have no table
CREATE OR REPLACE TEMP TABLE guard AS
SELECT row_number() OVER (ORDER BY instance, slot, target) - 1 AS guard, * FROM guarded_link;

CREATE OR REPLACE TEMP TABLE read_chain AS
SELECT class, attribute, initial, definition, rank, function, chain, route, chain.name, chain.type, previous
FROM chain JOIN definition USING (definition) JOIN attribute USING (attribute)
QUALIFY bool_or(list_has_any(string_split(route, '.'), (SELECT list(DISTINCT slot) FROM guard))) OVER (PARTITION BY attribute);

CREATE OR REPLACE TEMP TABLE path AS
WITH RECURSIVE hop AS MATERIALIZED (
    SELECT instance, slot, target, NULL::BIGINT AS guard FROM link ANTI JOIN guard USING (instance, slot, target)
    UNION ALL
    SELECT instance, slot, target, guard FROM guard
    UNION ALL  -- a single inverse is not set where its one link is not there
    SELECT g.instance, g.slot, NULL, ~guard FROM guard AS g JOIN instance USING (instance) JOIN slot USING (class, slot)
    WHERE derived AND NOT multiple
),
walk(instance, route, depth, target, guards) AS (
    SELECT instance, route, 0, instance, []::BIGINT[] FROM instance JOIN (SELECT DISTINCT class, route FROM read_chain) USING (class)
    UNION
    SELECT walk.instance, route, depth + 1, hop.target, CASE WHEN guard IS NULL THEN guards ELSE list_append(guards, guard) END
    FROM walk LEFT JOIN hop ON hop.instance = walk.target AND hop.slot = split_part(route, '.', depth + 1)
    WHERE split_part(route, '.', depth + 1) <> '' AND walk.target IS NOT NULL
)
SELECT row_number() OVER (ORDER BY instance, route, target, guards) - 1 AS path, instance, route, target, guards
FROM walk WHERE target IS NULL OR split_part(route, '.', depth + 1) = '';

CREATE OR REPLACE TEMP TABLE ranked_option AS
WITH way AS (
    SELECT instance, class, route, count(target) > 0 AS may_lead, count(target) < count(*) AS may_end, max(len(guards)) > 0 AS is_guarded
    FROM path JOIN instance USING (instance) GROUP BY ALL
),
followed AS (
    SELECT
        instance, attribute, definition, bool_and(may_lead OR function IS NOT NULL) AS may_apply,
        min(route) FILTER (may_end AND function IS NULL) AS unset, bool_or(is_guarded) AS is_guarded
    FROM way JOIN read_chain USING (class, route) GROUP BY ALL
)
SELECT *, min(rank) FILTER (unset IS NULL) OVER (PARTITION BY instance, attribute, initial) AS last_rank
FROM (SELECT DISTINCT instance, attribute FROM followed WHERE is_guarded) JOIN definition USING (attribute)
LEFT JOIN followed USING (instance, attribute, definition) WHERE may_apply IS NOT false;

CREATE OR REPLACE TEMP TABLE option AS
SELECT
    row_number() OVER (ORDER BY instance, attribute, initial, rank) - 1 AS option, first_variable + position AS child,
    instance, attribute, initial, definition, rank, rank = last_rank AS is_last
FROM ranked_option JOIN placement USING (instance) JOIN attribute USING (attribute) WHERE rank <= last_rank;

SELECT DISTINCT instance, format('{0}.{1} may be unset, but {0}.{2} needs it', instance_name(naming, i.class, id), unset, name)
FROM ranked_option JOIN instance AS i USING (instance) JOIN attribute USING (attribute) WHERE last_rank IS NULL
ORDER BY ALL
LIMIT 11;
