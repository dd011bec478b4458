-- Note the parameters that rows without a time have changed, and the first step that a change of a life bears on.
-- Reads:   property_change
-- Writes:  rewritten, changed_from
-- Params:  $first_new, the first instance that this write has added
INSERT INTO rewritten
SELECT instance, name, NULL FROM property_change JOIN instance USING (instance) JOIN parameter USING (class, name)
WHERE instance < $first_new AND (
    kind = 'date'
    OR coalesce(try_cast(value AS DOUBLE), default_value) IS DISTINCT FROM coalesce(try_cast(old_value AS DOUBLE), default_value)
);

INSERT INTO changed_from
SELECT instance, CASE name
    WHEN 'first_step' THEN least(coalesce(try_cast(value AS INTEGER), 0), coalesce(try_cast(old_value AS INTEGER), 0))
    WHEN 'last_step' THEN least(try_cast(value AS INTEGER), try_cast(old_value AS INTEGER)) + 1
    ELSE -1 END
FROM property_change
WHERE instance < $first_new AND (name IN ('first_step', 'last_step') OR EXISTS (FROM rule UNION ALL SELECT *, '', '' FROM rule_file));
