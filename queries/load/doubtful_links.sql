-- Whether `check_links.sql` can find a fault, which takes far longer to name than to rule out.
-- Reads:   pointer
-- Returns: a row if a cell names no instance, or a slot or a text has several
SELECT 1 FROM pointer GROUP BY instance, slot, CASE WHEN multiple THEN value END
HAVING min(coalesce(target, -1)) <> max(coalesce(target, -1)) OR count(value) > count(target)
LIMIT 1;
