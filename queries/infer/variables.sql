-- The variables of the components in `scope(component)`.
-- Returns: (variable, attribute, instance, component, cpt)
SELECT variable, attribute, instance, component, cpt FROM variable SEMI JOIN scope USING (component);
