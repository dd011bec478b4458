-- The first step at which each touched component differs from before.
-- Reads:   changed_from, rewritten, instance, life, every_link, placement, touched
-- Writes:  component_change(component, since), without those that differ in nothing
-- Params:  $first_new, the first instance that this write has added; $farthest, the most slots that anything follows;
--          $everywhere, whether rules may take a change anywhere
INSERT INTO changed_from SELECT instance, -1 FROM rewritten;
INSERT INTO changed_from  -- a chain may pass through an instance outside its life
SELECT instance, CASE WHEN ($everywhere OR $farthest > 1) AND instance IN (SELECT target FROM timed_link WHERE first_step = 0)
    OR $everywhere THEN -1 ELSE coalesce(first_step, 0) END
FROM instance LEFT JOIN life USING (instance) WHERE instance >= $first_new;

CREATE OR REPLACE TEMP TABLE component_change AS
WITH RECURSIVE reader(instance, step, slots) AS (
    -- Before its first step, a new instance has nothing that could have changed.
    SELECT instance, CASE WHEN instance >= $first_new AND step >= 0 THEN greatest(step, life.first_step) ELSE step END, $farthest::INTEGER
    FROM changed_from LEFT JOIN life USING (instance)
    UNION
    SELECT link.instance, greatest(step, CASE WHEN first_step > 0 THEN first_step END), slots - 1
    FROM reader JOIN timed_link AS link ON target = reader.instance WHERE slots > 0 AND last_step >= step
)
SELECT component, min(step) AS since FROM reader JOIN placement USING (instance) GROUP BY ALL;

INSERT INTO component_change SELECT DISTINCT component, (SELECT min(step) FROM changed_from) FROM touched WHERE $everywhere;
