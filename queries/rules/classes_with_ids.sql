-- The classes that have an instance with one of some ids.
-- Reads:   constants(id)
-- Returns: (id, class)
SELECT DISTINCT id, class FROM instance SEMI JOIN (SELECT id::VARCHAR AS id FROM constants) USING (id);
