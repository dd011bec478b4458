-- The cells of the tables in `used(cpt)`.
-- Returns: (cpt, cell, probability)
SELECT cpt, cell, probability FROM entry SEMI JOIN used USING (cpt);
