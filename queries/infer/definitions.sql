-- The definitions of the tables in `used(cpt)`.
-- Returns: (definition), in order of cpt
SELECT definition FROM cpt SEMI JOIN used USING (cpt) ORDER BY cpt;
