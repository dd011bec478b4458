-- Look up references that are no bare id: Class[id], and whole numbers spelt with or without a decimal part.
-- Reads:   sought(wanted, text), spelling, member, lineage
-- Writes:  found(wanted, text, instance, class, fits), one row per instance that a text could mean
CREATE OR REPLACE TEMP TABLE found AS
WITH reading AS (
    SELECT wanted, text, wanted AS ancestor, text AS id FROM sought
    UNION ALL
    SELECT wanted, text, class, text[strpos(text, '[') + 1:-2]
    FROM sought JOIN spelling ON spelling = split_part(text, '[', 1) WHERE suffix(text, ']')
)
SELECT wanted, text, instance, m.class, fit.class IS NOT NULL AS fits
FROM reading AS r
JOIN member AS m ON m.ancestor = r.ancestor AND plain_id(m.id) = plain_id(r.id)
LEFT JOIN lineage AS fit ON fit.class = m.class AND fit.ancestor = wanted
QUALIFY rank() OVER (PARTITION BY wanted, text ORDER BY m.id <> r.id) = 1;
