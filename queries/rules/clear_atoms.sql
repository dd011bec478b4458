-- Take out all atoms, and their classes, whose attributes and definitions are numbered after the model's.
-- Reads:   atom_class
-- Returns: (attributes, definitions, instance): how many of the first two are left, and the first free number
DELETE FROM property WHERE instance IN (SELECT instance FROM instance WHERE naming = 'atom');
DELETE FROM instance WHERE naming = 'atom';
CREATE OR REPLACE TEMP TABLE old_definition AS
SELECT definition FROM definition JOIN attribute USING (attribute) SEMI JOIN atom_class USING (class);
DELETE FROM entry WHERE cpt IN (FROM old_definition);
DELETE FROM cpt WHERE cpt IN (FROM old_definition);
DELETE FROM formula WHERE definition IN (FROM old_definition);
DELETE FROM unknown_table WHERE definition IN (FROM old_definition);
DELETE FROM definition WHERE definition IN (FROM old_definition);
DELETE FROM attribute WHERE class IN (SELECT class FROM atom_class);
DELETE FROM parameter WHERE class IN (SELECT class FROM atom_class);
DELETE FROM lineage WHERE class IN (SELECT class FROM atom_class);
DELETE FROM class WHERE class IN (SELECT class FROM atom_class);
DELETE FROM gate;  -- some read the types of choices
DELETE FROM label WHERE type LIKE 'outcome/%';
DELETE FROM value_type WHERE type LIKE 'outcome/%';
DELETE FROM atom_class;
DELETE FROM atom_request;
SELECT (SELECT count(*) FROM attribute), (SELECT count(*) FROM definition), (SELECT coalesce(max(instance), 0) + 1 FROM instance);
