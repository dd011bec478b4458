-- Store which instances the new gates join. Their components will change.
-- Reads:   new_tie(instance, target)
-- Writes:  tie, touched
INSERT INTO tie SELECT * FROM new_tie WHERE instance <> target;
INSERT INTO touched SELECT DISTINCT component FROM placement WHERE instance IN (SELECT target FROM new_tie);
