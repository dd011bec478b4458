-- The components that may share tables with some others: both have an instance of one family of classes.
-- Reads:   wanted(component), placement, class
-- Returns: (component), in order
WITH
    placed AS (SELECT component, family FROM placement JOIN class USING (class)),
    families AS (SELECT DISTINCT family FROM placed SEMI JOIN wanted USING (component))
SELECT DISTINCT component FROM placed SEMI JOIN families USING (family) ORDER BY component;
