-- Returns: (component, since): for each touched component, in order, the first step whose stored messages are stale
SELECT component, coalesce(min(since), 1 << 30) AS since FROM touched LEFT JOIN component_change USING (component) GROUP BY ALL ORDER BY 1;
