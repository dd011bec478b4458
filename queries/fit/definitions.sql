-- Every definition of a visible attribute. Those of one `tie` are one declaration, inherited by several classes.
-- Returns: (definition, tie, attribute, class, name, digest, initial, rank, function, has_formulas, cells), in order
SELECT
    definition, min(definition) OVER (PARTITION BY declarer, name, digest) AS tie, attribute, declarer, name, digest,
    initial, rank, coalesce(function, '') AS function, definition IN (SELECT definition FROM formula) AS has_formulas, cells
FROM definition JOIN attribute USING (attribute) JOIN (FROM cpt WHERE cpt = definition) USING (definition)
ORDER BY definition;
