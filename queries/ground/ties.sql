-- The links that join the instances of `wanted(instance)` into components.
-- Params:  $followed, the slots that some chain follows
-- Returns: (instance, target)
SELECT instance, target FROM link SEMI JOIN wanted USING (instance) WHERE list_contains($followed, slot);
