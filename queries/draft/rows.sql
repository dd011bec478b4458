-- The size of one table.
-- Reads:   drafted_row(source, row, cells)
-- Returns: (rows, distinct rows); the second is counted only in a table of two columns
SELECT count(*), count(DISTINCT CASE WHEN len(cells) = 2 THEN cells END) FROM drafted_row WHERE list_count(cells) > 0;
