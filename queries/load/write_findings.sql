-- Remove the retracted findings, and replace those on the variables of `new`.
-- Reads:   new(variable, state, weight), retracted(variable)
-- Writes:  finding_change, one row per variable whose finding is different now
-- Returns: (added, changed, removed)
CREATE OR REPLACE TEMP TABLE finding_change AS
WITH old AS (FROM finding SEMI JOIN (SELECT variable FROM new UNION ALL FROM retracted) USING (variable))
SELECT variable, count(old.weight) > 0 AS was, count(new.weight) > 0 AS stays
FROM old FULL JOIN new USING (variable, state)
GROUP BY variable
HAVING bool_or(old.weight IS DISTINCT FROM new.weight);

DELETE FROM finding WHERE variable IN (SELECT variable FROM finding_change WHERE was);
INSERT INTO finding FROM new SEMI JOIN finding_change USING (variable) ORDER BY ALL;

SELECT count(*) FILTER (NOT was), count(*) FILTER (was AND stays), count(*) FILTER (NOT stays) FROM finding_change;
