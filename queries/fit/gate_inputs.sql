-- The arcs into the variables of gates.sql.
-- Params:  $first, the cpt of the first kind of gate
-- Returns: (child, parent, conversion, attribute), where the attribute is the parent's
SELECT child, parent, conversion, input.attribute
FROM arc
JOIN variable AS gate ON gate.variable = child
JOIN variable AS input ON input.variable = parent
WHERE gate.cpt >= $first;
