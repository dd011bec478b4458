-- Declare 7.0 as 7, unless the decimal part is meant: that very id is stored, the write has the number in two
-- spellings, or the number is new and its table has ids such as 7.5.
-- Reads:   staged, source, class, member
-- Writes:  staged.id
WITH written AS MATERIALIZED (
    SELECT DISTINCT source, has_time, family, id, plain_id(id) AS plain
    FROM staged JOIN source USING (source) JOIN class ON class.class = base
    WHERE declares AND naming = 'table'
),
fractional AS (SELECT source FROM written WHERE regexp_full_match(plain, '-?\d+[.,]\d+')),
twice AS (SELECT family, plain FROM written WHERE NOT has_time GROUP BY source, family, plain HAVING count(*) > 1),
meant AS (
    SELECT family, id FROM written SEMI JOIN twice USING (family, plain)
    UNION ALL
    SELECT ancestor, id FROM member
    UNION ALL
    SELECT family, w.id FROM (FROM written SEMI JOIN fractional USING (source)) AS w
    ANTI JOIN member ON ancestor = family AND member.id = plain
)
UPDATE staged SET id = plain
FROM (FROM written ANTI JOIN meant USING (family, id) WHERE id <> plain) AS w
WHERE w.source = staged.source AND w.id = staged.id;

-- The first id that is left in two spellings: (source, row, id, the same without its decimal part)
SELECT a.source, a.row, a.id, b.id FROM staged AS a JOIN staged AS b ON b.source = a.source AND b.id = plain_id(a.id)
WHERE a.id <> b.id ORDER BY ALL LIMIT 1;
