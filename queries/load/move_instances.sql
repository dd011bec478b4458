-- Move each instance whose row names another class than it has.
-- Reads:   declared
-- Writes:  instance, dirty
-- Returns: the number moved
INSERT INTO dirty SELECT instance, true FROM declared WHERE stated IS NOT NULL AND class <> old_class;

UPDATE instance SET class = declared.class
FROM declared
WHERE declared.instance = instance.instance AND stated IS NOT NULL AND declared.class <> old_class;
