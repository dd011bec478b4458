-- The variables of the uncertain links. Those of one class, name and list of candidates are of one *kind*.
-- Reads:   guarded_link, instance, slot
-- Writes:  new_link_variable
-- Returns: (type), each that they have
CREATE OR REPLACE TEMP TABLE new_link_variable AS
WITH labelled AS (
    SELECT
        g.*, i.class,
        CASE WHEN count(*) OVER (PARTITION BY g.instance, slot, t.id) > 1 THEN t.class || '[' || t.id || ']' ELSE coalesce(t.id, '-') END AS label
    FROM guarded_link AS g JOIN instance AS i USING (instance) LEFT JOIN instance AS t ON t.instance = target WHERE NOT derived
),
gathered AS (
    SELECT instance, ordinal, class, slot, type, list_transform(list_sort(list((state, label))), lambda each: each[2]) AS labels
    FROM labelled GROUP BY instance, ordinal, class, slot, type
)
SELECT
    instance, ordinal, class, slot, type, CASE type WHEN 'boolean' THEN slot || '[' || labels[1] || ']' ELSE slot END AS name,
    CASE WHEN type <> 'boolean' THEN labels END AS labels
FROM gathered;

SELECT DISTINCT type FROM new_link_variable ORDER BY type;
