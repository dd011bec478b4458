-- The variables that read an uncertain link in a way that cannot be rewritten.
-- Reads:   option, path, guard, dated_arc, past_table, and the model's tables
-- Params:  $parfactors, the definitions of the factors on multiple slots
-- Returns: (instance, message, hint), one row per fault
WITH reader AS (
    SELECT o.*, role, function, instance_name(naming, i.class, id) || '.' || name AS subject
    FROM option AS o JOIN instance AS i USING (instance) JOIN attribute USING (attribute) JOIN definition USING (definition)
),
dated AS (
    SELECT instance, child FROM dated_arc JOIN chain USING (chain)
    WHERE contains(route, '.') AND list_has_any(string_split(route, '.'), (SELECT list(DISTINCT slot) FROM guard))
    UNION
    SELECT instance, child FROM reader SEMI JOIN dated_arc USING (child)
    WHERE NOT is_last OR (function IS NOT NULL AND definition IN (SELECT definition FROM chain WHERE position > 0))
    UNION
    SELECT reader.instance, child FROM reader JOIN past_table AS past ON variable = child
    WHERE NOT is_last OR past.definition NOT IN (SELECT definition FROM option WHERE option.child = reader.child)
)
SELECT DISTINCT
    instance, format('{} is a factor, a utility or a decision, and reads a slot that {}', subject, if(is_last, 'has uncertain members', 'may be unset')),
    'let it read an attribute that has that slot as a parent.'
FROM reader WHERE role <> 'directed' AND (NOT is_last OR definition IN (SELECT unnest($parfactors::INTEGER[])))
UNION ALL
SELECT DISTINCT
    dated.instance, format('{}.{} rests on both an uncertain link and one that changes', instance_name(naming, i.class, id), name),
    'let an attribute of its own follow each of the two slots.'
FROM dated JOIN variable ON variable = child JOIN attribute USING (attribute) JOIN instance AS i ON i.instance = dated.instance
ORDER BY 1, 2
LIMIT 11;
