-- The probabilities that `fit` has learned for the choice named $choice.
-- Returns: (probability), in order of outcome; no rows if it is not learned
SELECT probability FROM fitted JOIN definition USING (definition) JOIN attribute USING (attribute) JOIN atom_class USING (class)
WHERE choice = $choice ORDER BY cell;
