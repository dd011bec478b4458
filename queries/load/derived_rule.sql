-- Find the instances that a rule returned by their bare ids.
-- Reads:   ruled(id, target), filled(class, slot), member, slot
-- Writes:  pointer and sought, as `point.sql` does
-- Returns: the number sought
CREATE OR REPLACE TEMP TABLE pointer AS
SELECT
    r.id, r.target AS value, filled.class AS base, m.instance, filled.slot, s.target AS wanted,
    t.instance AS target, NULL::VARCHAR AS misfit
FROM (SELECT DISTINCT id, target FROM ruled WHERE target IS NOT NULL) AS r
CROSS JOIN filled
LEFT JOIN member AS m ON m.ancestor = filled.class AND m.id = r.id
LEFT JOIN slot AS s ON s.class = m.class AND s.slot = filled.slot
LEFT JOIN member AS t ON t.ancestor = s.target AND t.id = r.target;

CREATE OR REPLACE TEMP TABLE sought AS SELECT DISTINCT wanted, value AS text FROM pointer WHERE target IS NULL;
