-- The stored model, a query for each kind of member, in order of declaration.
-- name: classes
SELECT
    class, interface, parent,
    (SELECT list(ancestor ORDER BY ancestor) FROM lineage AS l WHERE l.class = c.class AND ancestor <> c.class) AS ancestors
FROM class AS c ORDER BY rowid;
-- name: attributes
SELECT attribute, class, name, type, role, static FROM attribute WHERE role NOT IN ('auxiliary', 'link') ORDER BY attribute;
-- name: slots
SELECT class, slot, target, multiple, inverse FROM slot ORDER BY rowid;
-- name: parameters
SELECT class, name, kind, default_value FROM parameter ORDER BY rowid;
-- name: linked_parameters
SELECT class, name, 'real' AS kind, default_value FROM linked_parameter ORDER BY rowid;
-- name: definitions
SELECT
    definition, attribute, initial, function, state, cells, route,
    definition IN (FROM unknown_table) AS written_unknown, definition IN (FROM unlearned) AS still_unknown
FROM definition JOIN (FROM cpt WHERE cpt = definition) USING (definition) LEFT JOIN per_table USING (definition) ORDER BY definition;
-- name: formulas
SELECT definition, list(formula ORDER BY cell) AS formulas FROM formula GROUP BY definition;
