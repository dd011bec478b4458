-- The arcs within a step, in the touched components.
-- Returns: (child, parent, first, later): whether the arc is there at its instance's first step, and after it
SELECT child, parent, initial OR attribute NOT IN (SELECT attribute FROM definition WHERE initial) AS first, NOT initial AS later
FROM arc SEMI JOIN touched USING (component) JOIN chain USING (chain) JOIN definition USING (definition)
WHERE NOT previous;
