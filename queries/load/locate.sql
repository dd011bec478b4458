-- Give every staged row its instance, and every cell its role.
-- Reads:   staged, header, moment, member, attribute, slot, parameter
-- Writes:  located, one row per staged row, with its base and id only if no instance has them;
--          cell, one per cell; sought, the ids that no instance has
-- Returns: the number sought
CREATE OR REPLACE TEMP TABLE located AS
SELECT
    s.source, s.row, m.instance, m.class, coalesce(moment.step, -1) AS step, moment.seconds, s.cells,
    CASE WHEN m.instance IS NULL THEN s.base END AS base, CASE WHEN m.instance IS NULL THEN s.id END AS id
FROM staged AS s
LEFT JOIN member AS m ON m.ancestor = s.base AND m.id = s.id
LEFT JOIN moment USING (source, time);
DROP TABLE staged;

CREATE OR REPLACE TEMP VIEW cell AS
SELECT
    source, row, instance, class, step, position AS item, name, weighs, value,
    coalesce(role, CASE WHEN meaning IS NULL THEN 'property' WHEN meaning = 'life' THEN 'life' ELSE 'foreign' END) AS role
FROM (SELECT *, unnest(cells) AS value, generate_subscripts(cells, 1) AS position FROM located)
JOIN header USING (source, position)
LEFT JOIN (
    SELECT class, name, 'attribute' AS role FROM attribute WHERE attribute.role <> 'factor'
    UNION ALL SELECT class, slot, 'slot' FROM slot
    UNION ALL
    SELECT class, name, CASE WHEN function IS NOT NULL THEN 'aggregate' WHEN kind = 'date' THEN 'property' ELSE kind END
    FROM parameter LEFT JOIN number_aggregate USING (class, name)
) USING (class, name)
WHERE instance IS NOT NULL;

CREATE OR REPLACE TEMP TABLE sought AS SELECT DISTINCT base AS wanted, id AS text FROM located WHERE instance IS NULL;
