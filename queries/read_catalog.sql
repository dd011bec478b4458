-- The names and types of the stored model, a table at a time: joins and sorting would cost more than they save.
-- name: head
-- Each part has one row. They are joined by position, since DuckDB would search for an order of joining subqueries.
SELECT
    digest, plain_class, has_formulas, has_aggregates OR has_dates AS has_computed, has_additive, has_fixed_inputs, has_per,
    has_unknown, has_uncertain_links, has_queries, greatest(linked_route, per_route, 0) AS longest_parameter_route
FROM (SELECT model_digest || coalesce(rules_revision, 0) AS digest, plain_class FROM prmkb)
POSITIONAL JOIN (SELECT count(*) > 0 AS has_formulas FROM formula)
POSITIONAL JOIN (SELECT count(*) > 0 AS has_aggregates FROM number_aggregate)
POSITIONAL JOIN (SELECT count(*) > 0 AS has_dates FROM parameter WHERE kind = 'date')
POSITIONAL JOIN (
    SELECT count(*) > 0 AS has_additive, count(*) FILTER (regexp_matches(inputs, '"kind": "[^v]')) > 0 AS has_fixed_inputs FROM additive
)
POSITIONAL JOIN (SELECT count(*) > 0 AS has_per, max(len(string_split(nullif(route, ''), '.'))) AS per_route FROM per_table)
POSITIONAL JOIN (SELECT count(*) > 0 AS has_unknown FROM unknown_table)
POSITIONAL JOIN (SELECT count(*) > 0 AS has_uncertain_links FROM link_variable)
POSITIONAL JOIN (SELECT count(*) > 0 AS has_queries FROM atom_request WHERE state IS NULL)
POSITIONAL JOIN (SELECT max(len(string_split(name, '.')) - 1) AS linked_route FROM linked_parameter);
-- name: atom_classes
SELECT class FROM atom_class;
-- name: predicates
SELECT name, arity, whole FROM predicate;
-- name: shown
SELECT NULL AS type, NULL AS state, name, shown FROM display_name UNION ALL SELECT type, state, NULL, shown FROM display_label;
-- name: types
SELECT type, kind, parent FROM value_type;
-- name: labels
SELECT type, state, label, parent_state, low, high FROM label WHERE type NOT LIKE 'link/%';
-- name: conversions
SELECT conversion, type, ancestor FROM conversion;
-- name: classes
SELECT class, interface, family FROM class;
-- name: lineage
SELECT class, ancestor FROM lineage;
-- name: attributes
SELECT attribute, class, name, type, role, static, declarer FROM attribute WHERE role <> 'link';
-- name: slots
SELECT class, slot, inverse, target, multiple FROM slot;
-- name: parameters
SELECT class, name, kind FROM parameter;
-- name: aggregated
SELECT class, name FROM number_aggregate;
-- name: definitions
SELECT d.definition, attribute, function, state, cells FROM definition AS d JOIN cpt ON cpt = d.definition;
-- name: chains
SELECT chain, definition, route, name, type, previous FROM chain;
-- name: gates
SELECT function, state, input_type FROM gate ORDER BY gate;
