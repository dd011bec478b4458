-- The variables that rules define, and the gates between them.
-- Params:  $first, the cpt of the first kind of gate
-- Returns: (variable, kind), in order
SELECT variable, cpt - $first AS kind FROM variable WHERE cpt >= $first ORDER BY variable;
