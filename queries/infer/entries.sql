-- The cells of the tables in `used(cpt)`, without the zeros, which make up most of many large tables.
-- Returns: (cpt, cell, probability)
SELECT cpt, cell, probability FROM entry SEMI JOIN used USING (cpt) WHERE probability <> 0;
