-- What to call the instances of `wanted(instance)`.
-- Returns: (instance, name, label, class, id, naming, component)
SELECT instance, instance_name(naming, instance.class, id), coalesce(label, ''), instance.class, id, naming, component
FROM instance SEMI JOIN wanted USING (instance) JOIN placement USING (instance) LEFT JOIN instance_label USING (instance);
