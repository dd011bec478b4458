-- Digests of a table: of all its rows, and of its first rows up to each of some numbers.
-- Reads:   written(row, cells)
-- Params:  $ends, those numbers
-- Returns: (row, digest, count), the longest first; `count` leaves out the empty rows
SELECT row, format('{}:{:x}', row, digest) AS digest, count
FROM (
    SELECT row, bit_xor(hash) OVER (ORDER BY row) AS digest, count(*) OVER (ORDER BY row) AS count, max(row) OVER () AS last
    FROM (SELECT row, md5_number_lower(row || cells::VARCHAR) AS hash FROM written WHERE list_count(cells) > 0)
)
WHERE row = last OR row IN (SELECT unnest($ends::BIGINT[]))
ORDER BY row DESC;
