-- The cells of every definition at its default parameters, learned ones included.
-- Returns: (probability), in order of definition and cell
SELECT probability FROM entry SEMI JOIN definition ON cpt = definition ORDER BY cpt, cell;
