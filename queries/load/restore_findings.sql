-- The carried findings under their variables' new numbers.
-- Reads:   carried, placement, attribute, label
-- Returns: (variable, step, state, weight, instance, text); state is -1 where the finding no longer fits
SELECT
    coalesce(first_variable + position, 0) AS variable, step,
    CASE WHEN state IS NULL OR role = 'factor' OR static <> (step < 0) THEN -1 ELSE state END AS fitted, weight, instance,
    CASE WHEN fitted < 0 THEN format('{}{}={}', if(instance < 0, owner, owner || '.' || name), CASE WHEN step < 0 THEN '' ELSE '@' || step END, label)
        ELSE '' END AS text
FROM carried
LEFT JOIN placement USING (instance)
LEFT JOIN attribute USING (class, name)
LEFT JOIN label USING (type, label);
