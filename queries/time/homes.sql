-- Returns: (instance, component) for each of `wanted(instance)`, in order
SELECT instance, component FROM placement SEMI JOIN wanted USING (instance) ORDER BY instance;
