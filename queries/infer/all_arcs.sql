-- The arcs of the components in `scope(component)`.
-- Returns: (child, chain, parent, conversion)
SELECT child, chain, parent, conversion FROM arc SEMI JOIN scope USING (component);
