-- The links that join the instances of `wanted(instance)` into components: those of slots that a chain follows.
-- Returns: (instance, target)
SELECT instance, target FROM link
SEMI JOIN wanted USING (instance)
SEMI JOIN (SELECT unnest(string_split(route, '.')) AS slot FROM chain) USING (slot);
