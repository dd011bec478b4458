-- The tables of `wanted(variable)` that are not their latest ones, from step $first on.
-- Returns: (variable, initial, first_step, last_step, cpt)
SELECT variable, initial, first_step, last_step, past_table.cpt
FROM past_table SEMI JOIN wanted USING (variable) JOIN variable USING (variable)
WHERE last_step >= $first AND past_table.cpt <> if(initial, first_cpt, variable.cpt);
