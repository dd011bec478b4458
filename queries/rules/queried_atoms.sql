-- The atoms that the stored rules ask for with query(...).
-- Returns: (id), in the order of the queries
SELECT id FROM atom_request WHERE state IS NULL GROUP BY id ORDER BY min(position), id;
