-- The first row of one table whose id is blank, or repeats an earlier one.
-- Reads:   drafted_row(source, row, cells), id_key
-- Params:  $position, that of the ids among the cells
-- Returns: (source, row, id, earlier), where `earlier` is the source and row that had the id before
SELECT source, row, id, lag((source, row)) OVER (PARTITION BY id_key(id) ORDER BY source, row) AS earlier
FROM (SELECT source, row, cells[$position] AS id FROM drafted_row WHERE list_count(cells) > 0)
QUALIFY id IS NULL OR earlier IS NOT NULL
ORDER BY source, row
LIMIT 1;
