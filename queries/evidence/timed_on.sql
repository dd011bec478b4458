-- The rows of the table $timed, which is `reading` or `action`, on `wanted(step, variable)`.
SELECT step, variable, state, weight, measurement, seconds FROM $timed SEMI JOIN wanted USING (step, variable);
