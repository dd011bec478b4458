-- Drop the CPTs other than those of the classes.
-- Returns: the number of CPTs left
UPDATE variable SET cpt = own.definition FROM cpt AS own WHERE own.cpt = variable.cpt AND own.cpt <> own.definition;
UPDATE variable SET first_cpt = own.definition FROM cpt AS own WHERE own.cpt = first_cpt AND own.cpt <> own.definition;
UPDATE past_table SET cpt = definition WHERE cpt <> definition;
DELETE FROM entry WHERE cpt IN (SELECT cpt FROM cpt WHERE cpt <> definition);
DELETE FROM cpt WHERE cpt <> definition;
DELETE FROM cpt_parameter;
DELETE FROM cpt_instance;
DELETE FROM cpt_example;
SELECT count(*) FROM cpt;
