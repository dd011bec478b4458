-- Put the latest value of each slot and parameter whose spans have changed into `link` and `property`.
-- Reads:   respanned, new_span, old_span
-- Writes:  link, property
-- Returns: (is a slot, added, changed, removed)
DELETE FROM link USING respanned AS r WHERE r.instance = link.instance AND r.name = slot AND NOT derived;
DELETE FROM property USING respanned AS r WHERE r.instance = property.instance AND r.name = property.name;
CREATE OR REPLACE TEMP VIEW latest AS FROM new_span SEMI JOIN respanned USING (instance, name) WHERE last_step = 1 << 30;
INSERT INTO link BY NAME SELECT instance, name AS slot, target, false AS derived FROM latest WHERE target IS NOT NULL ORDER BY ALL;
INSERT INTO property BY NAME SELECT instance, name, value FROM latest WHERE target IS NULL ORDER BY ALL;

SELECT is_slot, count(*) FILTER (NOT was), count(*) FILTER (was AND is_set), count(*) FILTER (NOT is_set)
FROM (
    SELECT bool_or(target IS NOT NULL) AS is_slot, NOT bool_and(is_new) AS was, bool_or(is_new) AS is_set
    FROM (SELECT *, true AS is_new FROM new_span UNION ALL SELECT *, false FROM old_span) SEMI JOIN respanned USING (instance, name)
    GROUP BY instance, name
)
GROUP BY is_slot;
