-- Delete the actions on the instances `wanted(instance)`, and their readings that keep a time of their own.
-- Returns: the number of actions
DELETE FROM reading WHERE variable IN (SELECT variable FROM variable SEMI JOIN wanted USING (instance));
DELETE FROM action WHERE variable IN (SELECT variable FROM variable SEMI JOIN wanted USING (instance));
