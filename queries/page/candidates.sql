-- The uncertain links, without their inverses.
-- Returns: (instance, target, attribute, state); the link is there if that attribute of the instance is in that state
SELECT link.instance, target, attribute, state
FROM guarded_link AS link JOIN link_variable ON link_variable.instance = owner AND link_variable.ordinal = link.ordinal
WHERE target IS NOT NULL AND NOT derived ORDER BY ALL;
