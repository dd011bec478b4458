-- The lowest numbers of some columns, and the highest.
-- Reads:   drafted_value, wanted(col, most), which says how many at each end
-- Returns: (col, number, rows), in ascending order
WITH counted AS (
    SELECT col, most, number, sum(rows)::BIGINT AS rows
    FROM drafted_value JOIN wanted USING (col) WHERE number IS NOT NULL GROUP BY ALL
)
SELECT col, number, rows
FROM (SELECT *, row_number() OVER (PARTITION BY col ORDER BY number) AS rank, count(*) OVER (PARTITION BY col) AS different FROM counted)
WHERE rank <= most OR rank > different - most
ORDER BY col, number;
