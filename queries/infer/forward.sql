-- One round of the forward pass, for buckets of every shape: multiply by a join, eliminate by GROUP BY.
-- A zero is a missing row, so products skip it.
-- Reads:   visits, log_value, bucket (see engine.sql)
-- Params:  $round; $maximise, to keep each cell's best term in place of the sum; $tie; $reverse, if that pass follows
-- Writes:  log_value (the messages, each scaled to a maximum of one), log_scale, conditional
WITH product AS MATERIALIZED (
    SELECT term, any_value(message + (term - first_term) % message_cells) AS cell, any_value(bucket) AS bucket,
        fsum(log_p) AS log_p
    FROM visits($round, true) JOIN (SELECT cell, log_p FROM log_value WHERE round = $round) USING (cell)
    GROUP BY term
    HAVING count(*) = any_value(inputs)
),
peak AS MATERIALIZED (SELECT cell, any_value(bucket) AS bucket, max(log_p) AS peak FROM product GROUP BY cell),
weight AS MATERIALIZED (SELECT term, cell, log_p - peak AS log_weight FROM product JOIN peak USING (cell)),
total AS MATERIALIZED (
    SELECT cell, CASE WHEN $maximise THEN 1 ELSE fsum(exp(log_weight)) END AS total,
        min(term) FILTER (log_weight >= -$tie) AS best
    FROM weight GROUP BY cell
),
message AS MATERIALIZED (SELECT cell, bucket, peak + ln(total) AS log_p FROM peak JOIN total USING (cell)),
scale AS MATERIALIZED (SELECT bucket, max(log_p) AS log_scale FROM message GROUP BY bucket),
keep_scales AS (INSERT INTO log_scale FROM scale),
keep_conditionals AS (
    INSERT INTO conditional
    SELECT $round, term, cell, CASE WHEN $maximise THEN 1 ELSE exp(log_weight) / total END
    FROM weight JOIN total USING (cell)
    WHERE $reverse AND (term = best OR NOT $maximise)
)
INSERT INTO log_value
SELECT next_round, cell, log_p - log_scale
FROM message JOIN scale USING (bucket) JOIN (FROM bucket WHERE round = $round) USING (bucket);
