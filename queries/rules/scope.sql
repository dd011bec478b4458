-- The instances on which a write can bear, if every rule joins its instances by links.
-- Reads:   dirty, revised, every_link
-- Writes:  rule_scope(instance)
-- Params:  $slots, those that the rules read or derive
-- Returns: their number
CREATE OR REPLACE TEMP TABLE rule_scope AS
WITH RECURSIVE followed AS MATERIALIZED (SELECT instance, target FROM every_link WHERE slot IN (SELECT unnest($slots::VARCHAR[]))),
near(instance) AS (
    (SELECT instance FROM dirty UNION ALL FROM revised)
    UNION
    (
        SELECT target FROM followed JOIN near USING (instance)
        UNION ALL
        SELECT followed.instance FROM followed JOIN near ON near.instance = target
    )
)
FROM near;
