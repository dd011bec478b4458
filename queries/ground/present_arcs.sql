-- The arcs along the chains of `wanted(chain)`, in the touched components, and with $gates those into gates.
-- Returns: (child, parent, first, later, tabular, first_step, last_step): whether the arc is there at its instance's first step, and after
--          it; whether it is the model's; and its span
WITH followed AS MATERIALIZED (
    SELECT chain, initial OR attribute NOT IN (SELECT attribute FROM definition WHERE initial) AS first, NOT initial AS later
    FROM chain SEMI JOIN wanted USING (chain) JOIN definition USING (definition)
)
SELECT child, parent, first, later, true AS tabular, first_step, last_step
FROM timed_arc JOIN followed USING (chain) SEMI JOIN touched USING (component)
UNION ALL
SELECT child, parent, true, true, false, 0, 1 << 30 FROM arc ANTI JOIN chain USING (chain) SEMI JOIN touched USING (component) WHERE $gates;
