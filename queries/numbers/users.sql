-- The instances whose variables have some tables.
-- Reads:   variable, wanted(cpt)
-- Returns: (instance, cpt), in order of instance
SELECT instance, cpt FROM variable SEMI JOIN wanted USING (cpt) ORDER BY instance;
