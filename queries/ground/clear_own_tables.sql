-- Drop the CPTs for parameter values other than the defaults.
-- Returns: the number of CPTs left
DELETE FROM entry WHERE cpt IN (SELECT cpt FROM cpt_parameter);
DELETE FROM cpt WHERE cpt <> definition;
DELETE FROM cpt_parameter;
SELECT count(*) FROM cpt;
