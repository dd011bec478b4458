-- The view of a class. A finding is shown as the states that it allows, joined by |, and over time the latest is.
-- Fields:  cls; slot, property and attribute, which pick cells from (instance, name, value); columns, the view's
-- Returns: a row for each instance of the class or a subclass
WITH ours AS (FROM member WHERE ancestor = {cls}),
linked AS (
    SELECT link.instance, slot AS name, target, id AS value
    FROM link SEMI JOIN ours USING (instance) ANTI JOIN guarded_link USING (instance, slot, target)
    JOIN instance AS other ON other.instance = target
),
found AS (
    SELECT instance, name, string_agg(if(is_numeric(type), measurement_text(measurement), label), '|' ORDER BY state) AS value
    FROM all_finding JOIN variable USING (variable) SEMI JOIN ours USING (instance)
    JOIN attribute USING (attribute) JOIN label USING (type, state)
    GROUP BY instance, name, step QUALIFY step = max(step) OVER (PARTITION BY instance, name)
)
SELECT {columns}
FROM ours AS i
LEFT JOIN (SELECT {slot} FROM linked GROUP BY instance) USING (instance)
LEFT JOIN (SELECT {property} FROM shown_property SEMI JOIN ours USING (instance) GROUP BY instance) USING (instance)
LEFT JOIN (SELECT {attribute} FROM found GROUP BY instance) USING (instance)
ORDER BY instance;
