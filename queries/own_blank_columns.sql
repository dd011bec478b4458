-- The columns of a user's table in which a word such as NA is a blank: those whose other cells are mostly numbers.
-- Among other texts it may be meant, as for Namibia. So it may in a column of its own, if it is a stored id or label.
-- Reads:   $own, a user's table with its cells as text in c0, c1, ...; instance, label; the macros of load/cells.sql
-- Params:  $named, the texts that are blank in any case
-- Returns: (name)
WITH cell AS NOT MATERIALIZED (FROM (SELECT COLUMNS('^c\d+$') FROM $own) UNPIVOT (text FOR name IN (COLUMNS(*)))),
counted AS (
    SELECT name, text, count(*) AS rows, text IN missing_words() AS is_word, as_number(text) IS NOT NULL AS is_number
    FROM cell
    WHERE name IN (SELECT name FROM cell WHERE text IN missing_words()) AND text NOT IN $named::VARCHAR[]
    GROUP BY name, text
),
meant AS (SELECT id FROM instance WHERE id IN missing_words() UNION SELECT label FROM label)
SELECT name
FROM counted
GROUP BY name
HAVING CASE WHEN bool_and(is_word) THEN NOT bool_or(text IN (FROM meant))
    ELSE 2 * sum(rows) FILTER (is_number) >= sum(rows) FILTER (NOT is_word) END;
