-- Note that Datalog rules fill a slot.
-- Writes:  datalog_slot
-- Params:  $slot of the $classes; $origin, the file; $scoped, true if the rules run only on `rule_scope`
INSERT INTO datalog_slot SELECT unnest($classes::VARCHAR[]), $slot, $origin, $scoped;
