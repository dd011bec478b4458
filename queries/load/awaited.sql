-- Take out the references that were left unset and kept as text, where the instance that they name has now come.
-- Reads:   property, instance, slot, member, link, staged, header, keeping(class), id_key
-- Writes:  property
-- Returns: (class, id, name, value), a cell for each, without those that the staged tables give anew
CREATE OR REPLACE TEMP TABLE awaited AS
SELECT instance, class, id, slot AS name, value
FROM (
    SELECT instance, class, id, slot, target, value
    FROM property JOIN instance USING (instance) JOIN slot USING (class)
    WHERE name = slot || '_text' AND NOT multiple
        AND class IN (SELECT class FROM lineage WHERE ancestor IN (SELECT class::VARCHAR FROM keeping))
) AS unset
SEMI JOIN member ON ancestor = target AND id_key(member.id) = id_key(value)
ANTI JOIN link USING (instance, slot);

DELETE FROM property USING awaited
WHERE awaited.instance = property.instance AND property.name = awaited.name || '_text';

SELECT class, id, name, value
FROM awaited
WHERE NOT EXISTS (
    FROM staged JOIN header USING (source) JOIN lineage ON ancestor = base
    WHERE (lineage.class, id_key(staged.id), header.name) = (awaited.class, id_key(awaited.id), awaited.name)
)
ORDER BY instance, name;
