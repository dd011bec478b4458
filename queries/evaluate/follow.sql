-- Where a single slot leads from some instances.
-- Reads:   wanted(k, instance), link
-- Params:  $slot
-- Returns: (instance), in order of k; it is -1 where the slot is unset
SELECT coalesce(target, -1) AS instance
FROM wanted LEFT JOIN (FROM link WHERE slot = $slot) USING (instance)
ORDER BY k;
