-- Where the routes lead.
-- Reads:   reach
-- Params:  $chains, the number of chains
-- Returns: (key, target), in order, with one key for each pair of an instance and a route
SELECT instance * $chains + route AS key, target FROM reach ORDER BY ALL;
