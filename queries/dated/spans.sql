-- The steps for which each value of the `revisited` slots and parameters holds: up to the next dated one. The
-- earliest also holds before its step.
-- Reads:   dated_value, revisited, span, stated_value
-- Writes:  new_span, old_span: both like `span`, and with the values that hold at all steps too
CREATE OR REPLACE TEMP TABLE new_span AS
WITH ours AS MATERIALIZED (FROM dated_value SEMI JOIN revisited USING (instance, name)),
era AS (
    SELECT
        instance, name, step, CASE WHEN lag(step) OVER later IS NULL THEN 0 ELSE step END AS first_step,
        coalesce(lead(step) OVER later - 1, 1 << 30) AS last_step
    FROM (SELECT DISTINCT instance, name, step FROM ours)
    WINDOW later AS (PARTITION BY instance, name ORDER BY step)
),
piece AS (
    FROM ours JOIN era USING (instance, name, step) WHERE first_step <= last_step AND (target IS NOT NULL OR value IS NOT NULL)
)
FROM joined_spans(piece);

CREATE OR REPLACE TEMP TABLE old_span AS
WITH dated AS (SELECT * EXCLUDE (origin) FROM span SEMI JOIN revisited USING (instance, name) WHERE origin = 'table')
FROM dated
UNION ALL
SELECT *, 0, 1 << 30 FROM stated_value AS held SEMI JOIN revisited USING (instance, name)
WHERE NOT EXISTS (FROM dated WHERE instance = held.instance AND name = held.name AND target IS NOT DISTINCT FROM held.target);

-- A history of one undated value is none.
DELETE FROM dated_value AS old
USING (SELECT instance, name FROM dated_value SEMI JOIN revisited USING (instance, name) GROUP BY ALL HAVING max(step) < 0) AS ended
WHERE ended.instance = old.instance AND ended.name = old.name;
