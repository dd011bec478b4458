-- The number of different rows in one table.
-- Reads:   drafted_row(source, row, cells)
SELECT count(DISTINCT cells) FROM drafted_row WHERE list_count(cells) > 0;
