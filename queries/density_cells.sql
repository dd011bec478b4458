-- The densities of the numeric attributes.
-- Params:  $written, whether to give the numbers that they had before any fit
-- Returns: (definition, family, numbers, rows, cells); the effect of a blank that is not written is NULL
SELECT
    definition, any_value(family), any_value(numbers), max(density_row) + 1,
    list(if($written, value, now) ORDER BY cell)
FROM density JOIN density_value USING (definition)
GROUP BY definition ORDER BY definition;
