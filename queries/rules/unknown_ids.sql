-- The first few texts that name no instance of some classes, nor of a class that shares their ids.
-- Reads:   texts(text), instance, member, class
-- Params:  $classes
-- Returns: (text), in order
WITH related AS (
    SELECT class FROM class WHERE family IN (SELECT family FROM class WHERE class IN (SELECT unnest($classes::VARCHAR[])))
),
no_id AS (
    SELECT text::VARCHAR AS text FROM texts
    WHERE id_key(text::VARCHAR) NOT IN (SELECT id_key(id) FROM instance SEMI JOIN related USING (class))
)
SELECT text FROM no_id
WHERE id_key(text) NOT IN (SELECT ancestor || '[' || id_key(id) || ']' FROM member SEMI JOIN related USING (class))
ORDER BY text
LIMIT 3;
