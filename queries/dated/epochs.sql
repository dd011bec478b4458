-- Start to derive the links of rules for each step from $since on.
-- Reads:   span, timed_link
-- Writes:  old_span, the links that rules gave; ruled_piece, those of them before that step
-- Params:  $names, the slots and parameters that rules may read
-- Returns: (step), $since and each later step at which one of those changes
CREATE OR REPLACE TEMP TABLE old_span AS
SELECT instance, slot AS name, target, NULL::VARCHAR AS value, first_step, last_step
FROM timed_link JOIN instance USING (instance) SEMI JOIN (FROM slot WHERE inverse IS NULL) USING (class, slot) WHERE derived;
CREATE OR REPLACE TEMP TABLE ruled_piece AS
SELECT * REPLACE (least(last_step, $since - 1) AS last_step) FROM old_span WHERE first_step < $since;

SELECT step FROM (
    SELECT unnest([first_step, last_step + 1]) AS step FROM span WHERE origin = 'table' AND name IN (SELECT unnest($names::VARCHAR[]))
    UNION SELECT $since
)
WHERE step BETWEEN $since AND (1 << 30) - 1 ORDER BY step;
