-- The spans of arcs into `wanted(variable)` that begin or end from step $first on.
-- Returns: (child, chain, parent, conversion, first_step, last_step)
SELECT child, chain, parent, conversion, first_step, last_step
FROM dated_arc SEMI JOIN wanted ON variable = child
WHERE first_step > $first OR last_step BETWEEN $first AND (1 << 30) - 1
ORDER BY child, chain, parent, first_step;
