-- The state in which an instance usually begins, for each attribute whose table for the first step has no parents.
-- Returns: (attribute, state)
SELECT attribute, cell AS state
FROM definition ANTI JOIN chain USING (definition) JOIN entry ON cpt = definition.definition
WHERE initial AND probability > 0.5;
