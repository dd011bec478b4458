-- Note what the dated rows say of slots, and leave the other rows in `pointer`.
-- Reads:   pointer, undated_pointer, located
-- Writes:  said, pointer
INSERT INTO said SELECT source, row, pointer.instance, slot, step, target, NULL FROM pointer JOIN located USING (source, row);
DROP TABLE pointer;
ALTER TABLE undated_pointer RENAME TO pointer;
