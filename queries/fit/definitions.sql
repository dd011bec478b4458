-- Every definition. Those of one `tie` are one declaration, inherited by several classes.
-- Returns: (definition, tie, attribute, declarer, name, digest, initial, rank, function, has_formulas, cells, unknown,
--          unlearned, is_filler), in order. A filler is not learned: a decision, a utility, or a table of ones where
--          a factor or an attribute has none
SELECT
    definition, min(definition) OVER (PARTITION BY declarer, name, digest) AS tie, attribute, declarer, name, digest,
    initial, rank, coalesce(function, '') AS function, definition IN (SELECT definition FROM formula) AS has_formulas, cells,
    definition IN (FROM unknown_table) AS unknown, definition IN (FROM unlearned) AS unlearned,
    role IN ('free', 'derived', 'decision', 'auxiliary') OR type = '(utility)' OR (role = 'factor' AND (initial OR rank > 0)) AS is_filler
FROM definition JOIN attribute USING (attribute) JOIN (FROM cpt WHERE cpt = definition) USING (definition)
ORDER BY definition;
