-- The arcs into the variables of `child(child)`, which lie in the components of `scope(component)`.
-- Returns: (child, position, parent, conversion)
SELECT child, position, parent, conversion FROM arc SEMI JOIN scope USING (component) SEMI JOIN child USING (child);
