-- The instances that constants of rules name.
-- Reads:   constants(constant, class, id)
-- Returns: (constant, instance, name)
SELECT constant, instance, class || '[' || id || ']' FROM instance JOIN constants USING (class, id);
