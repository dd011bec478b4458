-- The undirected factors, and the variables without a table, in the components of `scope(component)`.
-- Returns: (variable)
SELECT variable FROM variable SEMI JOIN scope USING (component)
SEMI JOIN (FROM attribute WHERE role <> 'directed') USING (attribute);
