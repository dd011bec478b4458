-- What the single $slot of each of `wanted(row, instance, step)` holds at that step.
-- Returns: (row, target), where it is set
SELECT row, target FROM wanted JOIN timed_link USING (instance) WHERE slot = $slot AND step BETWEEN first_step AND last_step;
