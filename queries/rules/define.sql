-- In the touched components, make each attribute that rules define an OR.
-- Reads:   touched, attribute
-- Writes:  variable
-- Params:  $gate, the cpt of an OR
UPDATE variable SET cpt = $gate, first_cpt = $gate
WHERE cpt <> $gate AND attribute IN (SELECT attribute FROM attribute WHERE role = 'derived') AND component IN (FROM touched);
