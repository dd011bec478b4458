-- Give the variables that read an uncertain link their new tables, and take out their arcs.
-- Reads:   family(child, cpt, first_cpt)
-- Writes:  variable, arc
DELETE FROM arc WHERE child IN (SELECT child FROM family);
UPDATE variable SET cpt = family.cpt, first_cpt = family.first_cpt
FROM family WHERE child = variable AND (variable.cpt <> family.cpt OR variable.first_cpt <> family.first_cpt);
