-- The CPTs that some definitions have for each set of fixed inputs.
-- Reads:   cpt_example, cpt, wanted(definition)
-- Returns: (cpt, definition, instance), in order; the instance is one that has those inputs
SELECT cpt, definition, instance FROM cpt_example JOIN cpt USING (cpt) SEMI JOIN wanted USING (definition) ORDER BY cpt;
