-- The cells of some distinct rows.
-- Params:  $first, $last, their numbers
-- Returns: (variety, k, code), one row per cell that is not blank
SELECT variety, k, code FROM variety_cell JOIN wording USING (k, text) WHERE variety BETWEEN $first AND $last;
