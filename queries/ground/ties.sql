-- The links that join instances into components: those in the slots of `followed(slot)`.
-- Returns: (instance, target)
SELECT instance, target FROM link SEMI JOIN followed USING (slot);
