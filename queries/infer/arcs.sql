-- The arcs into the variables of `child(child)`, which lie in the components of `scope(component)`.
-- Returns: (child, chain, parent, conversion)
SELECT child, chain, parent, conversion FROM arc SEMI JOIN scope USING (component) SEMI JOIN child USING (child);
