-- Number the new instances, in an order that the order of a table's rows does not change.
-- Reads:   declared
-- Returns: the number added
INSERT INTO instance
SELECT
    (SELECT coalesce(max(instance), 0) FROM instance)
        + row_number() OVER (ORDER BY declaration, class, try_cast(id AS BIGINT), id),
    class, id, naming
FROM (
    SELECT class, id, min(naming) AS naming, min(row) FILTER (naming = 'system') AS declaration
    FROM declared WHERE instance IS NULL GROUP BY class, id
)
ORDER BY 1;
