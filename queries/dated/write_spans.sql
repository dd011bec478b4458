-- Replace the spans that differ, and note the first step at which they do.
-- Reads:   new_span, old_span
-- Writes:  respanned(instance, name, step), span, dirty, revised, changed_from
-- Params:  $origin, that of the spans
CREATE OR REPLACE TEMP TABLE respanned AS
WITH side AS (SELECT *, true AS is_new FROM new_span UNION ALL SELECT *, false FROM old_span),
border AS (
    SELECT instance, name, target, value, unnest([first_step, last_step + 1]) AS step, unnest([true, false]) AS opens FROM side
)
SELECT instance, name, min(step) AS step, list(DISTINCT target) AS targets
FROM (SELECT * FROM border GROUP BY ALL HAVING count(*) = 1) GROUP BY instance, name;

DELETE FROM span USING respanned AS r WHERE r.instance = span.instance AND r.name = span.name AND origin = $origin;
INSERT INTO span
SELECT *, $origin FROM new_span SEMI JOIN respanned USING (instance, name) WHERE first_step > 0 OR last_step < 1 << 30 ORDER BY ALL;

CREATE OR REPLACE TEMP VIEW both_ends AS
SELECT instance, step FROM respanned
UNION ALL
SELECT target, step FROM (SELECT name, step, unnest(targets) AS target FROM respanned)
JOIN instance ON instance = target SEMI JOIN slot ON slot.class = instance.class AND inverse = name;
INSERT INTO changed_from FROM both_ends;
INSERT INTO dirty SELECT DISTINCT instance, false FROM both_ends;
INSERT INTO revised SELECT unnest(list_append(targets, instance)) FROM respanned WHERE (SELECT count(*) FROM rule_file) > 0;
DELETE FROM revised WHERE instance IS NULL;
