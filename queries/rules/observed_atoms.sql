-- The atoms that have a finding, other than the evidence of the rules themselves.
-- Reads:   carried, atom_request
-- Returns: (id), in order
SELECT DISTINCT id FROM carried JOIN instance USING (instance) ANTI JOIN (FROM atom_request WHERE state IS NOT NULL) USING (id)
WHERE naming = 'atom' ORDER BY id;
