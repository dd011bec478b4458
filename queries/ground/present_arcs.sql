-- The arcs along the chains of `wanted(chain)`, in the touched components.
-- Returns: (child, parent, first, later): whether the arc is there at its instance's first step, and after it
WITH followed AS MATERIALIZED (
    SELECT chain, initial OR attribute NOT IN (SELECT attribute FROM definition WHERE initial) AS first, NOT initial AS later
    FROM chain SEMI JOIN wanted USING (chain) JOIN definition USING (definition)
)
SELECT child, parent, first, later FROM arc JOIN followed USING (chain) SEMI JOIN touched USING (component);
