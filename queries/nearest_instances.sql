-- The ids most like a mistyped one.
-- Params:  $cls, or '' for the instances of a system; $id
-- Returns: (id, class), nearest first
SELECT id, class FROM member
WHERE ancestor = $cls OR ($cls = '' AND naming = 'system' AND ancestor = class)
ORDER BY id <> $id, jaro_winkler_similarity(lower(id), lower($id)) DESC, instance
LIMIT 5;
