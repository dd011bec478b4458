-- Give the dated values that an export's tables have loaded their times within their steps.
-- Reads:   history, whose rows for them are neither readings nor actions
-- Writes:  dated_value, history
UPDATE dated_value SET seconds = history.seconds
FROM history, instance
WHERE is_action IS NULL AND instance.instance = dated_value.instance AND history.step = dated_value.step
    AND history.target = variable_name(naming, class, id, name) AND dated_value.seconds <= 0 AND history.seconds > 0;
DELETE FROM history WHERE is_action IS NULL AND state IS NULL;
