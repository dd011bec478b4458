-- The texts in columns of times.
-- Reads:   staged, header
-- Returns: (source, time, row), with the first row that has it
SELECT source, time, min(row) AS row
FROM (
    SELECT source, row, time FROM staged
    UNION ALL
    SELECT source, row, cells[position] FROM staged JOIN header USING (source) WHERE meaning = 'life'
)
WHERE time IS NOT NULL
GROUP BY ALL
ORDER BY source, row;
