-- The atoms on which the stored rules state evidence, and which have no finding.
-- Returns: (id), in order
SELECT DISTINCT id FROM atom_request JOIN instance USING (id) JOIN placement USING (instance)
WHERE state IS NOT NULL AND naming = 'atom' AND first_variable NOT IN (SELECT variable FROM all_finding) ORDER BY id;
