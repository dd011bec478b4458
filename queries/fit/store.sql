-- Store learned tables in place of earlier ones. `apply.sql` puts them to use.
-- Reads:   new(class, name, digest, cell, probability)
DELETE FROM learned WHERE (class, name, digest) IN (SELECT class, name, digest FROM new);
INSERT INTO learned FROM new;
