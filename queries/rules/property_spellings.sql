-- The values of a property that equal some texts in any letter case.
-- Params:  $name, the property, of instances of the $classes; $lowered, the texts in lower case
-- Returns: (value), one row per spelling
SELECT DISTINCT value FROM property
WHERE name = $name AND lower(value) IN (SELECT unnest($lowered::VARCHAR[]))
    AND instance IN (SELECT instance FROM instance WHERE class IN (SELECT unnest($classes::VARCHAR[])));
