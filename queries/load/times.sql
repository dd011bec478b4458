-- The texts in columns of times.
-- Reads:   staged, header
-- Returns: (source, time, row, opens, happened), with the first row that has it, whether it only ever starts a life,
--          and whether it is the time of any row
SELECT source, time, min(row) AS row, bool_and(opens) AS opens, bool_or(happened) AS happened
FROM (
    SELECT source, row, time, false AS opens, true AS happened FROM staged
    UNION ALL
    SELECT source, row, cells[position], name = 'first_step', false FROM staged JOIN header USING (source) WHERE meaning = 'life'
) AS written
WHERE time IS NOT NULL AND time NOT IN missing_words()
GROUP BY source, time, each_row(written.row)
ORDER BY source, row;
