-- The instances in the components of `scope(component)`.
-- Returns: (instance), in order
SELECT instance FROM placement SEMI JOIN scope USING (component) ORDER BY instance;
