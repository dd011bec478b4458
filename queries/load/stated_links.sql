-- Find the change that replaces the links of each slot that a cell mentions, of every slot of an instance that
-- a system declares, and, under --sync, all those of a slot that has a table.
-- Reads:   pointer, located, header, dirty, source
-- Writes:  link_change
CREATE OR REPLACE TEMP TABLE link_change AS
WITH mentioned AS (
    SELECT instance, slot FROM pointer
    UNION ALL  -- the slots of the class that an instance has just left
    SELECT instance, name FROM located JOIN header USING (source) SEMI JOIN (FROM dirty WHERE moved) USING (instance)
    WHERE meaning = 'slot'
    UNION ALL
    SELECT instance, slot FROM source JOIN member ON ancestor = subject WHERE whole AND slot IS NOT NULL
    UNION ALL
    SELECT instance, slot.slot FROM located JOIN source USING (source) JOIN slot USING (class)
    WHERE declares AND naming <> 'table'
),
old AS (SELECT instance, slot, target FROM link SEMI JOIN mentioned USING (instance, slot) WHERE NOT derived)
SELECT DISTINCT instance, slot, target, false AS derived, true AS added
FROM pointer ANTI JOIN old USING (instance, slot, target) WHERE target IS NOT NULL
UNION ALL
SELECT *, false, false FROM old ANTI JOIN pointer USING (instance, slot, target);
