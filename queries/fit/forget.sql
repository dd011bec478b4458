-- Put the written numbers back in place of the learned ones.
-- Reads:   written(cpt, cell, probability), as `written_cells.sql` gives them
UPDATE entry SET probability = written.probability
FROM written WHERE entry.cpt = written.cpt AND entry.cell = written.cell AND entry.probability <> written.probability;
