-- Single slots and parameters that are given two values at one time.
-- Reads:   said, located, slot
-- Returns: (source, row, message, hint, other source, other row), one row per fault
WITH disputed AS (
    SELECT name, step, min((source, row)) AS first, max((source, row)) AS last
    FROM said JOIN (SELECT source, row, class, seconds FROM located) USING (source, row)
    ANTI JOIN (SELECT class, slot AS name FROM slot WHERE multiple) USING (class, name)
    WHERE step >= 0
    GROUP BY instance, name, step, seconds HAVING count(DISTINCT (target, value)) > 1
)
SELECT last[1], last[2], format('{} is given two values at {}', name, step_text(step)), 'keep one of them.', first[1], first[2]
FROM disputed ORDER BY 1, 2 LIMIT most_faults();
