-- Give carried findings other labels. A finding on several states may then name one twice, and keeps it once.
-- Reads:   relabelled(class, name, label, new), keeper
-- Writes:  carried
CREATE OR REPLACE TEMP TABLE carried AS
SELECT instance, owner, carried.name, step, coalesce(new::VARCHAR, carried.label) AS label, max(weight) AS weight,
    measurement, seconds, is_action
FROM carried LEFT JOIN keeper USING (instance)
LEFT JOIN relabelled AS r ON r.class::VARCHAR = keeper.class AND r.name::VARCHAR = carried.name AND r.label::VARCHAR = carried.label
GROUP BY ALL;
