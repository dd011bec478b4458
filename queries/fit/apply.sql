-- Put the classes' learned tables in place of the written ones, and forget all whose definitions are gone.
-- Reads:   learned, fitted, attribute, definition
-- Returns: (Class.attribute), one row per table forgotten
UPDATE entry SET probability = fitted.probability
FROM fitted WHERE entry.cpt = fitted.definition AND entry.cell = fitted.cell AND instance IS NULL;

CREATE OR REPLACE TEMP TABLE forgotten AS
SELECT class, name, digest FROM learned WHERE NOT regexp_matches(class, '#\d+(/\d+)?$')  -- a choice of a rule may come back
EXCEPT SELECT declarer, name, digest FROM attribute JOIN definition USING (attribute);
DELETE FROM learned WHERE (class, name, digest) IN (FROM forgotten);

SELECT DISTINCT class || '.' || name FROM forgotten ORDER BY ALL;
