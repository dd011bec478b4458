-- Add the links that a rule returned, whose targets are bare ids or Class[id].
-- Reads:   ruled(id, target), filled(class, slot), member, slot, spelling
-- Writes:  derived_link
-- Returns: (message), one row per fault
CREATE OR REPLACE TEMP TABLE ruled_link AS
WITH holder AS (
    SELECT r.id, r.target AS text, filled.class AS base, m.instance, s.slot, s.target AS wanted
    FROM (SELECT DISTINCT id, target FROM ruled WHERE target IS NOT NULL) AS r
    CROSS JOIN filled
    LEFT JOIN member AS m ON m.ancestor = filled.class AND m.id = r.id
    LEFT JOIN slot AS s ON s.class = m.class AND s.slot = filled.slot
),
bare AS MATERIALIZED (
    SELECT holder.*, t.instance AS target FROM holder LEFT JOIN member AS t ON t.ancestor = wanted AND t.id = text
)
FROM bare WHERE target IS NOT NULL
UNION ALL
SELECT b.* REPLACE (t.instance AS target)
FROM (FROM bare WHERE target IS NULL) AS b
LEFT JOIN spelling ON spelling.spelling = CASE WHEN suffix(text, ']') THEN split_part(text, '[', 1) END
LEFT JOIN (SELECT m.*, fit.ancestor AS fits FROM member AS m JOIN lineage AS fit USING (class)) AS t
    ON t.ancestor = spelling.class AND t.id = text[strpos(text, '[') + 1:-2] AND t.fits = wanted;

INSERT INTO derived_link SELECT DISTINCT instance, slot, target FROM ruled_link WHERE target IS NOT NULL;

SELECT DISTINCT CASE WHEN instance IS NULL THEN format('there is no {} with id ''{}''', base, coalesce(id, ''))
    ELSE format('there is no {} with id ''{}''', wanted, text) END
FROM ruled_link WHERE target IS NULL
UNION ALL
SELECT DISTINCT format('''{}'' is the id of several instances; return it as Class[{}]', text, text)
FROM ruled_link SEMI JOIN (FROM class WHERE interface) ON class = wanted
GROUP BY instance, text HAVING count(*) > 1
ORDER BY 1
LIMIT 11;
