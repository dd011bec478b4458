-- Find the instance that each slot cell names by a bare id.
-- Reads:   cell, slot, member
-- Writes:  pointer, one row per slot cell and instance that it could mean, with target NULL for none; sought
-- Returns: the number sought
CREATE OR REPLACE TEMP TABLE pointer AS
SELECT
    source, row, cell.instance, slot, multiple, value, slot.target AS wanted, member.instance AS target,
    NULL::VARCHAR AS misfit
FROM cell
JOIN slot ON slot.class = cell.class AND slot.slot = cell.name
LEFT JOIN member ON member.ancestor = slot.target AND member.id = value;

CREATE OR REPLACE TEMP TABLE sought AS
SELECT DISTINCT wanted, value AS text FROM pointer WHERE target IS NULL AND value IS NOT NULL;
