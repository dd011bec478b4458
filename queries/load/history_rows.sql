-- The rows of an export's history, on the stored variables.
-- Reads:   history, as `history_file.py` has it; named(target, variable, attribute); attribute, label
-- Returns: (variable, step, seconds, state, weight, measurement, is_action, fits)
SELECT
    variable, step, seconds, label.state, likelihood AS weight, measurement, coalesce(is_action, false) AS is_action,
    coalesce(
        label.state >= 0 AND step BETWEEN -1 AND $last AND static = (step < 0) AND isfinite(seconds + likelihood) AND seconds >= 0
            AND likelihood > 0 AND count(*) OVER (PARTITION BY variable, step, seconds, is_action, if(is_action, 0, label.state)) = 1,
        false
    ) AS fits
FROM history LEFT JOIN named USING (target) LEFT JOIN attribute USING (attribute)
LEFT JOIN label ON label.type = attribute.type AND label.label = history.state;
