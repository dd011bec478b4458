-- Give the links of inverse slots the spans of the links that they reverse.
-- Reads:   span, instance, slot, member
-- Writes:  span
CREATE OR REPLACE TEMP TABLE reversed AS
SELECT span.target AS instance, s.slot AS name, span.instance AS target, first_step, last_step
FROM span JOIN instance AS t ON t.instance = span.target JOIN slot AS s ON s.class = t.class AND s.inverse = span.name
SEMI JOIN member AS m ON m.instance = span.instance AND m.ancestor = s.target
WHERE origin <> 'inverse';

DELETE FROM span WHERE origin = 'inverse' AND NOT EXISTS (
    FROM reversed AS r
    WHERE r.instance = span.instance AND r.name = span.name AND r.target = span.target
        AND r.first_step = span.first_step AND r.last_step = span.last_step
);
INSERT INTO span BY NAME
SELECT *, 'inverse' AS origin FROM reversed ANTI JOIN span USING (instance, name, target, first_step, last_step) ORDER BY ALL;
