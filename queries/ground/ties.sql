-- The links that join instances into components: those in the slots that some route follows.
-- Reads:   every_link, route
-- Returns: (instance, target)
SELECT instance, target FROM every_link JOIN (SELECT DISTINCT unnest(string_split(slots, '.')) AS slot FROM route) USING (slot);
