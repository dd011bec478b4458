-- The ids of a long table, each with the stored instance of $cls that has it, or -1.
-- Returns: (sequence, id, instance, first_row), in order
SELECT sequence, id, coalesce(instance, -1) AS instance, first_row
FROM sequence LEFT JOIN (SELECT id, min(instance) AS instance FROM member WHERE ancestor = $cls GROUP BY id) USING (id)
ORDER BY sequence;
