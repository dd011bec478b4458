-- A number for the findings and actions of each component that has any. It changes when they do.
-- Returns: (component, digest), in order
SELECT component, (bit_xor(digest) >> 1)::BIGINT AS digest
FROM (SELECT variable, hash(all_finding) AS digest FROM all_finding UNION ALL SELECT variable, hash(action) FROM action)
JOIN variable USING (variable)
GROUP BY component ORDER BY component;
