-- A number for the evidence of each component that has any. It changes when the evidence does.
-- Returns: (component, digest), in order
SELECT component, (bit_xor(digest) >> 1)::BIGINT AS digest
FROM (SELECT variable, hash(all_finding) AS digest FROM all_finding) JOIN variable USING (variable)
GROUP BY component ORDER BY component;
