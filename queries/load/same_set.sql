-- The staged rows of a $source that have the id and the time of a rejected one.
-- Reads:   staged, wanted(row), the rejected rows; unread(id, time), of those that could not be staged
-- Returns: (row)
WITH keyed AS (SELECT row, id, coalesce(time, '') AS time FROM staged WHERE source = $source AND id <> '')
SELECT row FROM keyed
SEMI JOIN (
    SELECT id, time FROM keyed SEMI JOIN wanted USING (row) UNION ALL SELECT id::VARCHAR, time::VARCHAR FROM unread
) USING (id, time);
