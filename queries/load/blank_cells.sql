-- Empty the cells that stand for a blank, where they are neither a label nor an id.
-- A property keeps a word such as NA, which may be meant as text, but not a blank that the user has named.
-- Reads:   cell, named_blank, attribute, label, slot, member, id_key
-- Writes:  located
UPDATE located SET cells = list_transform(cells, lambda text, k: CASE WHEN k NOT IN positions THEN text END)
FROM (
    SELECT source, row, list(item) AS positions
    FROM (
        FROM cell
        WHERE (value IN missing_words() AND role <> 'property')
            OR EXISTS (FROM named_blank WHERE named_blank.source = cell.source AND text = value)
    ) AS word
    ANTI JOIN (SELECT class, name, upper(label) AS label FROM attribute JOIN label USING (type)) AS labelled
        ON (labelled.class, labelled.name, label) = (word.class, word.name, upper(id_key(value))) AND weighs IS NULL
    ANTI JOIN (
        SELECT slot.class, slot, id_key(id) AS id FROM slot JOIN member ON ancestor = target
        WHERE id IN missing_words() OR id IN (SELECT text FROM named_blank)
    ) AS linked
        ON (linked.class, slot, id) = (word.class, word.name, id_key(value))
    GROUP BY ALL
) AS blank
WHERE blank.source = located.source AND blank.row = located.row;
