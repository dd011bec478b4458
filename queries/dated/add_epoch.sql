-- Keep the links that rules have just derived, as those from step $first to step $last.
-- Reads:   link, as `at_step.sql` has it
-- Writes:  ruled_piece
INSERT INTO ruled_piece
SELECT instance, slot, target, NULL, $first, $last
FROM link JOIN instance USING (instance) SEMI JOIN (FROM slot WHERE inverse IS NULL) USING (class, slot) WHERE derived;
