-- Leave in `pointer` only the cells of dated rows, so that they can be checked apart. A slot may have many of those.
-- Reads:   pointer, located, dated_cell
-- Writes:  pointer, undated_pointer
CREATE OR REPLACE TEMP TABLE undated_pointer AS
FROM pointer ANTI JOIN (FROM located WHERE step >= 0) USING (source, row);
CREATE OR REPLACE TEMP TABLE pointer AS
SELECT * REPLACE (true AS multiple) FROM pointer SEMI JOIN (SELECT source, row, name AS slot FROM dated_cell) USING (source, row, slot);
