-- The cells of a $definition that are 1 for every instance.
SELECT cell FROM entry
WHERE cpt = $definition AND probability = 1 AND cell NOT IN (SELECT cell FROM formula WHERE definition = $definition AND contains(formula, '$'));
