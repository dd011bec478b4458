-- Sort the changes that rows without a time make to links. Where a slot has dated values, they are about the time before those.
-- Reads:   pointer, link_change, dated_value
-- Writes:  said, rewritten, link_change
-- Params:  $first_new, the first instance that this write has added
INSERT INTO said SELECT source, row, instance, slot, -1, target, NULL FROM pointer;
INSERT INTO said  -- what a --sync or a system clears
SELECT DISTINCT NULL, NULL, instance, slot, -1, NULL, NULL FROM link_change ANTI JOIN pointer USING (instance, slot);
DELETE FROM link_change AS c WHERE EXISTS (FROM dated_value WHERE instance = c.instance AND name = c.slot);
INSERT INTO rewritten SELECT instance, slot, target FROM link_change WHERE instance < $first_new;
