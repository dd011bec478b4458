-- Number the different texts of a column: numbers, dates and months in their order, and then the others.
-- Reads:   grouped_cell(k, text, low, times), with the lower end of an interval or a date's number, and how often the row counts
-- Returns: (rank, times, is_ordered), in order of k. A blank has the rank -1, and counts as ordered
WITH
    meant AS (
        SELECT text, coalesce(
            min(low), as_number(text), epoch(try_cast(text AS TIMESTAMP)), epoch(try_cast(text || '-01' AS DATE))
        ) AS number
        FROM grouped_cell WHERE text IS NOT NULL GROUP BY text
    ),
    ranked AS (
        SELECT text, number, row_number() OVER (ORDER BY number, text) - 1 AS rank
        FROM meant
    )
SELECT coalesce(rank, -1) AS rank, times::BIGINT AS times, text IS NULL OR number IS NOT NULL AS is_ordered
FROM grouped_cell LEFT JOIN ranked USING (text)
ORDER BY k;
