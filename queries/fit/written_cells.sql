-- The cells of every definition as they were before any fit.
-- Returns: (cpt, cell, probability), in order of definition and cell
SELECT
    cpt, entry.cell,
    CASE WHEN d.definition NOT IN (FROM unknown_table) OR is_numeric(type) THEN coalesce(written, entry.probability)
        WHEN role = 'factor' THEN 1 ELSE 1 / states END AS probability
FROM entry
JOIN definition AS d ON cpt = d.definition
JOIN attribute USING (attribute)
JOIN (SELECT type, count(*) AS states FROM label GROUP BY type) USING (type)
LEFT JOIN (FROM fitted WHERE instance IS NULL) AS fitted ON fitted.definition = d.definition AND fitted.cell = entry.cell
ORDER BY cpt, entry.cell;
