-- The two-state variables that have a table without parents, in components that have no undirected factor.
-- Returns: (variable, attribute, instance, component), in order
WITH root AS (
    SELECT cpt FROM cpt
    JOIN definition USING (definition) JOIN attribute USING (attribute) ANTI JOIN chain USING (definition)
    WHERE cells = 2 AND function IS NULL AND role IN ('directed', 'decision')
),
undirected AS (
    SELECT DISTINCT component FROM variable
    SEMI JOIN (FROM attribute WHERE role = 'factor' AND type = '(factor)') USING (attribute)
)
SELECT variable, attribute, instance, component
FROM variable SEMI JOIN root USING (cpt) ANTI JOIN undirected USING (component)
ORDER BY variable;
