-- Cut the numbers of some columns into bins of about equally many rows, or give each its own if `bins` is 0.
-- Reads:   drafted_value, wanted(col, bins)
-- Returns: (col, low, high, rows, rows at low, rows at high), one row per bin, in order
WITH counted AS (
    SELECT col, bins, number, sum(rows) AS rows
    FROM drafted_value JOIN wanted USING (col) WHERE number IS NOT NULL GROUP BY ALL
),
binned AS (
    SELECT
        col, number, rows,
        CASE WHEN bins = 0 THEN number
            ELSE floor(bins * (sum(rows) OVER (PARTITION BY col ORDER BY number) - rows / 2) / sum(rows) OVER (PARTITION BY col))
        END AS bin
    FROM counted
)
SELECT col, min(number) AS low, max(number), sum(rows)::BIGINT, arg_min(rows, number)::BIGINT, arg_max(rows, number)::BIGINT
FROM binned GROUP BY col, bin ORDER BY col, low;
