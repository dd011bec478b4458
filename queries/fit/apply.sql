-- Put the learned tables in place of the written ones, and forget those whose definitions are gone.
-- Reads:   learned, attribute, definition
-- Returns: (Class.attribute), one row per table forgotten
CREATE OR REPLACE TEMP TABLE fitting AS
SELECT learned.*, definition
FROM learned
LEFT JOIN (SELECT declarer AS class, name, digest, definition FROM attribute JOIN definition USING (attribute))
    USING (class, name, digest);

UPDATE entry SET probability = fitting.probability
FROM fitting WHERE entry.cpt = fitting.definition AND entry.cell = fitting.cell;
DELETE FROM learned WHERE (class, name, digest) IN (SELECT class, name, digest FROM fitting WHERE definition IS NULL);

SELECT DISTINCT class || '.' || name FROM fitting WHERE definition IS NULL ORDER BY ALL;
