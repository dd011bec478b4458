-- The names and types of the stored model, a table at a time: joins and sorting would cost more than they save.
-- name: head
SELECT
    model_digest || coalesce(rules_revision, 0) AS digest,
    plain_class,
    (SELECT count(*) > 0 FROM formula) AS has_formulas,
    (SELECT count(*) > 0 FROM number_aggregate) OR (SELECT count(*) > 0 FROM parameter WHERE kind = 'date') AS has_computed,
    (SELECT count(*) > 0 FROM additive) AS has_additive,
    (SELECT count(*) > 0 FROM additive WHERE regexp_matches(inputs, '"kind": "[^v]')) AS has_fixed_inputs,
    (SELECT count(*) > 0 FROM per_table) AS has_per,
    (SELECT count(*) > 0 FROM unknown_table) AS has_unknown,
    (SELECT count(*) > 0 FROM link_variable) AS has_uncertain_links,
    greatest(
        (SELECT coalesce(max(len(string_split(name, '.')) - 1), 0) FROM linked_parameter),
        (SELECT max(len(string_split(route, '.'))) FROM per_table WHERE route <> '')
    ) AS longest_parameter_route
FROM prmkb;
-- name: atom_classes
SELECT class FROM atom_class;
-- name: predicates
SELECT name, arity, whole FROM predicate;
-- name: queries
SELECT position FROM atom_request WHERE state IS NULL LIMIT 1;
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
