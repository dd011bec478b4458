-- The names and types of the stored model, a table at a time: joins would cost more than they save.
SELECT
    model_digest || coalesce(rules_revision, 0), plain_class, (SELECT count(*) > 0 FROM formula),
    (SELECT count(*) > 0 FROM per_table), (SELECT count(*) > 0 FROM unknown_table),
    greatest(
        (SELECT coalesce(max(len(string_split(name, '.')) - 1), 0) FROM linked_parameter),
        (SELECT max(len(string_split(route, '.'))) FROM per_table WHERE route <> '')
    )
FROM prmkb;
SELECT NULL, NULL, name, shown FROM display_name UNION ALL SELECT type, state, NULL, shown FROM display_label;
SELECT type, kind, parent FROM value_type;
SELECT type, state, label, parent_state, low, high FROM label;
SELECT conversion, type, ancestor FROM conversion;
SELECT class, interface, family FROM class;
SELECT class, ancestor FROM lineage;
SELECT attribute, class, name, type, role, static, declarer FROM attribute;
SELECT class, slot, inverse, target, multiple FROM slot;
SELECT class, name FROM parameter;
SELECT d.definition, attribute, function, state, cells FROM definition AS d JOIN cpt ON cpt = d.definition;
SELECT chain, definition, route, name, type, previous FROM chain;
SELECT function, state, input_type FROM gate ORDER BY gate;
