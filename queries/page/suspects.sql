-- One page of the suspects, the strongest first.
-- Reads:   suspect(row, instance, attribute, score), instance, attribute, instance_label
-- Params:  $search, in lower case, which a name or a label must contain; $considered, how many of the strongest may be
--          on the page; $each, the most of one attribute; $offset and $count
-- Returns: (row, name, label, matches), where matches counts the considered ones that fit the search
WITH strongest AS MATERIALIZED (FROM suspect ORDER BY score DESC, row LIMIT $considered),
named AS (
    SELECT row, score, attribute, variable_name(naming, instance.class, id, attribute.name) AS name, coalesce(label, '') AS label
    FROM strongest JOIN instance USING (instance) JOIN attribute USING (attribute) LEFT JOIN instance_label USING (instance)
),
fitting AS (
    FROM named WHERE contains(lower(name), $search) OR contains(lower(label), $search)
    QUALIFY row_number() OVER (PARTITION BY attribute ORDER BY score DESC, row) <= $each
)
SELECT row, name, label, count(*) OVER () AS matches FROM fitting ORDER BY score DESC, row LIMIT $count OFFSET $offset;
