-- The names and types of the stored model.
-- Returns: one row, with each part as a sorted list of tuples
SELECT
    model_digest,
    plain_class,
    EXISTS (FROM formula),
    (SELECT list((type, kind, parent)) FROM value_type),
    (SELECT list_sort(list((type, state, label, parent_state, low, high))) FROM label),
    (SELECT list_sort(list((conversion, type, ancestor))) FROM conversion),
    (SELECT list_sort(list((ancestor, class, interface))) FROM lineage JOIN class USING (class)),
    (SELECT list_sort(list((attribute, class, name, type))) FROM attribute),
    (
        SELECT list((class, name, role))
        FROM (SELECT class, slot AS name, 'slot' AS role FROM slot UNION ALL SELECT class, name, 'parameter' FROM parameter)
    ),
    (
        SELECT list((definition, function, state, chain.type, attribute.type))
        FROM definition JOIN chain USING (definition) JOIN attribute USING (attribute)
        WHERE function IS NOT NULL AND chain.position = 0
    )
FROM prmkb;
