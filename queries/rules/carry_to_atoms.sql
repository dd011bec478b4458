-- Let the findings that are set aside follow the atoms to their new numbers. One that is gone gets -1.
-- Reads:   old_atom(instance), instance, withdrawn(id): the evidence that the rules no longer state
-- Writes:  carried
DELETE FROM carried WHERE instance IN (FROM old_atom) AND owner IN (SELECT id::VARCHAR FROM withdrawn);
UPDATE carried SET instance = coalesce((SELECT min(i.instance) FROM instance AS i WHERE naming = 'atom' AND id = owner), -1)
WHERE instance IN (FROM old_atom);
