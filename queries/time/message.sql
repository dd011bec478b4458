-- The messages of `scope(component)` in the partition $messages, at one $step and $tame.
-- Returns: (component, factor, variable, shape, log_scale)
SELECT component, factor, variable, shape, log_scale
FROM $messages SEMI JOIN scope USING (component) WHERE step = $step AND tame = $tame;
