-- Digests of some ranges of a table's rows. Equal rows give the same digest wherever the range starts.
-- Reads:   written(row, cells)
-- Params:  $firsts, $lasts, the first row and the last of each range
-- Returns: (digest), for each range that has a row which is not empty
SELECT format('{:x}', bit_xor(md5_number_lower((row - first) || cells::VARCHAR))) AS digest
FROM written
JOIN (SELECT unnest($firsts::BIGINT[]) AS first, unnest($lasts::BIGINT[]) AS last) ON row BETWEEN first AND last
WHERE list_count(cells) > 0
GROUP BY first, last
ORDER BY first;
