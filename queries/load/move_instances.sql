-- Move each instance whose row names another class than it has.
-- Reads:   declared
-- Returns: the number moved
UPDATE instance SET class = declared.class
FROM declared
WHERE declared.instance = instance.instance AND stated IS NOT NULL AND declared.class <> old_class;
