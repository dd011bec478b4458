-- Set aside the cells in which dated rows set a slot or a parameter. A `-` unsets, unless it is the id of an instance.
-- Reads:   cell, member, slot
-- Writes:  dated_cell; said, for the parameters; located, whose `-` become empty
CREATE OR REPLACE TEMP TABLE dated_cell AS
SELECT source, row, item, instance, name, step, role, value,
    value = '-' AND NOT EXISTS (
        FROM slot JOIN member ON ancestor = target WHERE slot.class = cell.class AND slot = name AND id = '-'
    ) AS unsets
FROM cell WHERE step >= 0 AND value IS NOT NULL AND role IN ('slot', 'int', 'real');

UPDATE located SET cells = list_transform(cells, lambda text, k: CASE WHEN k NOT IN items THEN text END)
FROM (SELECT source, row, list(item) AS items FROM dated_cell WHERE unsets GROUP BY ALL) AS dash
WHERE dash.source = located.source AND dash.row = located.row;

INSERT INTO said
SELECT source, row, instance, name, step, NULL, number_text(number)
FROM (SELECT *, as_number(value) AS number FROM dated_cell WHERE role <> 'slot');
