-- Give the messages in the partition $messages to the components that theirs have become part of. The message of
-- such a component is the product of those of its parts. It is dropped unless each part has one, over the same
-- variables as it would now be.
-- Reads:   former_part, interface, touched
-- Writes:  $messages
CREATE OR REPLACE TEMP TABLE held AS
SELECT old, p.component, step, tame, max(factor) + 1 AS factors, min(factor) < -2 OR bool_or(is_split) AS is_unfit
FROM $messages AS m JOIN former_part AS p ON old = m.component GROUP BY old, p.component, step, tame;

CREATE OR REPLACE TEMP TABLE carried_message AS
WITH whole AS (
    SELECT component, step, tame FROM held GROUP BY ALL HAVING NOT bool_or(is_unfit) AND (tame = 0 OR max(old) = min(old))
),
lacking AS (
    SELECT whole.* FROM whole JOIN former_part AS p USING (component) ANTI JOIN held USING (old, step, tame) WHERE begins <= step
),
needed AS (SELECT DISTINCT whole.*, variable FROM whole JOIN interface USING (component) WHERE step BETWEEN first_step AND last_step),
present AS (
    SELECT DISTINCT p.component, step, tame, variable FROM $messages AS m JOIN former_part AS p ON old = m.component WHERE variable >= 0
),
misfit AS (SELECT component, step, tame FROM (FROM needed UNION ALL FROM present) GROUP BY component, step, tame, variable HAVING count(*) = 1)
SELECT
    old, component, step, tame,
    sum(greatest(factors, 0)) OVER (PARTITION BY component, step, tame ORDER BY old) - greatest(factors, 0) AS first_factor
FROM held SEMI JOIN (FROM whole EXCEPT FROM lacking EXCEPT FROM misfit) USING (component, step, tame);

DELETE FROM $messages AS m
WHERE component IN (FROM touched)
    AND NOT EXISTS (FROM carried_message AS c WHERE old = m.component AND c.step = m.step AND c.tame = m.tame);
UPDATE $messages AS m SET component = c.component, factor = if(factor < 0, factor, factor + first_factor)
FROM carried_message AS c
WHERE old = m.component AND c.step = m.step AND c.tame = m.tame AND (old <> c.component OR first_factor > 0);
