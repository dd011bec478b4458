-- The cells of a column that are not in a key, but would be without zeros in front and in one letter case.
-- Reads:   drafted_value, pairs(col, key), id_key
-- Returns: (col, key, rows, and an example: the column's text and the key's)
WITH spelt AS (
    SELECT col, text, rows, id_key(text) AS id, lower(regexp_replace(id, '(^|\D)0+(\d)', '\1\2', 'g')) AS plain
    FROM drafted_value
    WHERE NOT missing AND col IN (SELECT col FROM pairs UNION SELECT key FROM pairs)
),
missed AS (
    SELECT pairs.col, pairs.key, ours.text, ours.rows, min(theirs.text) AS meant
    FROM pairs
    JOIN spelt AS ours ON ours.col = pairs.col
    JOIN spelt AS theirs ON theirs.col = pairs.key AND theirs.plain = ours.plain
    GROUP BY ALL
    HAVING NOT bool_or(theirs.id = ours.id)
)
SELECT col, key, sum(rows)::BIGINT AS rows, min(text), arg_min(meant, text) FROM missed GROUP BY ALL;
