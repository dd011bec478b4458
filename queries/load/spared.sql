-- The subclasses for which no source of a --sync speaks, though one is for their superclass.
-- Reads:   source, covered (see lacking.sql), lineage, instance
-- Returns: (class)
SELECT DISTINCT class FROM source JOIN lineage ON ancestor = subject SEMI JOIN instance USING (class)
WHERE whole AND declares AND class NOT IN (FROM covered WHERE class IS NOT NULL)
ORDER BY class;
