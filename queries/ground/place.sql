-- Store where the variables of the affected instances are.
-- Reads:   placed(instance, cls, first_variable, component), with the class as in `sizes.sql`
-- Writes:  placement
-- Params:  $classes, in order of name
INSERT INTO placement SELECT instance, $classes[cls + 1], first_variable, component FROM placed;
