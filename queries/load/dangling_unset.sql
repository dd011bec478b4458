-- Empty the slot cells that name no instance. Some classes keep the text as a property.
-- Reads:   pointer, instance, keeping(class)
-- Writes:  pointer, property
-- Returns: (source, row, slot, wanted, rows), one row per table and slot
CREATE OR REPLACE TEMP TABLE dangling AS FROM pointer WHERE target IS NULL AND value IS NOT NULL AND misfit IS NULL;
CREATE OR REPLACE TEMP VIEW keeper AS SELECT instance FROM member WHERE ancestor IN (SELECT class::VARCHAR FROM keeping);

DELETE FROM property USING (FROM pointer SEMI JOIN keeper USING (instance)) AS p
WHERE p.instance = property.instance AND name = slot || '_text';
INSERT INTO property
SELECT instance, slot || '_text', string_agg(DISTINCT value, ', ' ORDER BY value)
FROM dangling SEMI JOIN keeper USING (instance) GROUP BY ALL;
DROP VIEW keeper;

UPDATE pointer SET value = NULL WHERE target IS NULL AND value IS NOT NULL AND misfit IS NULL;

SELECT source, min(row), slot, wanted, count(*) FROM dangling GROUP BY ALL ORDER BY 1, 3;
