-- Note that Datalog rules fill a slot, and keep its links outside the scope in which they run again.
-- Reads:   link, instance, rule_scope
-- Writes:  datalog_slot, derived_link
-- Params:  $slot of the $classes; $origin, the file; $scoped, false if the rules run on all instances
WITH noted AS (INSERT INTO datalog_slot SELECT unnest($classes::VARCHAR[]), $slot, $origin)
INSERT INTO derived_link
SELECT instance, slot, target FROM link JOIN instance USING (instance)
WHERE $scoped AND derived AND slot = $slot AND list_contains($classes::VARCHAR[], class)
    AND instance NOT IN (FROM rule_scope)
EXCEPT FROM derived_link WHERE $scoped;
