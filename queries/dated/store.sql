-- Store what is said of the slots and parameters that have dated values. It replaces what was said of that step up to its time.
-- Reads:   said, located, link, property, all_finding
-- Writes:  dated_value, revisited, rewritten
-- Params:  $first_new, the first instance that this write has added; $always, whether a row without a time ends a history
CREATE OR REPLACE TEMP TABLE restated AS
SELECT DISTINCT instance, name, target, value FROM said SEMI JOIN dated_value USING (instance, name) WHERE step < 0;

-- A row without a time is about the first steps. It rewrites the past if it differs from what holds there.
INSERT INTO rewritten
WITH earliest AS (
    SELECT instance, name, target, value FROM dated_value SEMI JOIN restated USING (instance, name)
    QUALIFY step = min(step) OVER (PARTITION BY instance, name)
)
SELECT instance, name, target FROM ((FROM earliest EXCEPT FROM restated) UNION ALL (FROM restated EXCEPT FROM earliest));

DELETE FROM dated_value AS old WHERE (step < 0 OR $always) AND EXISTS (FROM restated WHERE instance = old.instance AND name = old.name);
INSERT INTO dated_value SELECT instance, name, -1, target, value, NULL FROM restated;

-- Before its first dated value, a slot or a parameter stays as it was. It was nothing yet if its instance is new, or
-- is known only from dated rows and has no earlier readings.
INSERT INTO dated_value
WITH opened AS (
    SELECT instance, name, min(step) AS step FROM said ANTI JOIN dated_value USING (instance, name) WHERE step >= 0 GROUP BY ALL
),
only_dated AS (SELECT DISTINCT instance FROM dated_value SEMI JOIN opened USING (instance) GROUP BY instance, name HAVING min(step) >= 0),
first_reading AS (
    SELECT instance, step FROM placement SEMI JOIN only_dated USING (instance)
    JOIN (
        SELECT component, min(step) AS step FROM all_finding
        JOIN (FROM variable SEMI JOIN (FROM placement SEMI JOIN only_dated USING (instance)) USING (component)) USING (variable)
        WHERE step >= 0 GROUP BY ALL
    ) USING (component)
)
SELECT instance, name, -1, target, value, NULL
FROM opened LEFT JOIN stated_value AS held USING (instance, name) LEFT JOIN first_reading USING (instance)
WHERE held.instance IS NOT NULL OR first_reading.step < opened.step
    OR (instance < $first_new AND instance NOT IN (FROM only_dated))
    OR EXISTS (FROM said WHERE said.instance = opened.instance AND said.name = opened.name AND said.step < 0);

CREATE OR REPLACE TEMP TABLE latest_said AS
SELECT DISTINCT said.instance, name, said.step, target, value, seconds FROM said JOIN located USING (source, row) WHERE said.step >= 0
QUALIFY seconds = max(seconds) OVER (PARTITION BY said.instance, name, said.step);
DELETE FROM dated_value AS old USING latest_said AS new
WHERE new.instance = old.instance AND new.name = old.name AND new.step = old.step AND new.seconds >= old.seconds;
INSERT INTO dated_value FROM latest_said ANTI JOIN dated_value USING (instance, name, step) ORDER BY ALL;

INSERT INTO revisited SELECT instance, name FROM restated UNION SELECT instance, name FROM said WHERE step >= 0;
