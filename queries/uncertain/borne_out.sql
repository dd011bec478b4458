-- Drop the carried findings and actions on links that are no longer uncertain, where the slot now agrees with them.
-- Reads:   link, link_variable, instance, slot
-- Writes:  carried
-- Returns: the numbers of (findings, actions)
CREATE OR REPLACE TEMP TABLE borne_out AS
WITH former AS (
    SELECT instance, name, label, is_action, slot, multiple
    FROM carried ANTI JOIN link_variable USING (instance, name) JOIN instance USING (instance)
    JOIN slot ON slot.class = instance.class AND slot = split_part(name, '[', 1)
    WHERE weight > 0
),
held AS (
    SELECT link.instance, slot, unnest([id, class || '[' || id || ']']) AS named
    FROM link SEMI JOIN former USING (instance, slot) JOIN instance ON instance.instance = target
)
SELECT DISTINCT instance, name, is_action FROM former AS f
WHERE CASE
    WHEN multiple THEN (label = 'true') = EXISTS (FROM held WHERE instance = f.instance AND slot || '[' || named || ']' = f.name)
    ELSE EXISTS (FROM held WHERE instance = f.instance AND slot = f.slot AND named = f.label)
        OR (label = '-' AND NOT EXISTS (FROM held WHERE instance = f.instance AND slot = f.slot))
END;
DELETE FROM carried USING borne_out AS b WHERE b.instance = carried.instance AND b.name = carried.name AND b.is_action = carried.is_action;
SELECT count(*) FILTER (NOT is_action), count(*) FILTER (is_action) FROM borne_out;
