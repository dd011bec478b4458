-- What a finished plan leaves.
-- Returns: (part, position, value): part 0 is a bucket's log scale, 1 a cell of a root message, 2 one of a probe
SELECT 0 AS part, bucket AS position, log_scale AS value FROM log_scale
UNION ALL
SELECT 1, cell, log_p FROM log_value WHERE round = -1
UNION ALL
SELECT 2, cell, p FROM belief WHERE round = -1;
