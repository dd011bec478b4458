-- The instances that constants of rules name.
-- Reads:   sought(constant, class, id)
-- Returns: (constant, instance, name)
SELECT constant, instance, class || '[' || id || ']' FROM instance JOIN sought USING (class, id);
