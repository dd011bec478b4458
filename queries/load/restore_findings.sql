-- The carried findings under their variables' new numbers. A measurement gets the interval that now holds it.
-- Reads:   carried, placement, link_variable, attribute, label
-- Returns: (variable, step, state, weight, measurement, seconds, is_action, instance, text); state is -1 where the finding no longer fits
WITH scale AS (SELECT type, list({low: low, high: high, state: state} ORDER BY low) AS bins FROM label WHERE low IS NOT NULL GROUP BY type),
matched AS (
    SELECT *,
        if(can_be_value(type, measurement), 0, list_filter(bins, lambda bin: measurement BETWEEN bin.low AND bin.high)[-1].state) AS holding
    FROM carried
    LEFT JOIN (
        SELECT instance, name, first_variable + position AS number, attribute FROM placement JOIN attribute USING (class)
        UNION ALL
        SELECT instance, name, variable, attribute FROM link_variable
    ) USING (instance, name)
    LEFT JOIN (SELECT attribute, type, role, static FROM attribute) USING (attribute)
    LEFT JOIN label USING (type, label)
    LEFT JOIN scale USING (type)
),
judged AS (
    SELECT *, CASE WHEN role = 'factor' OR static <> (step < 0) THEN -1 ELSE coalesce(holding, if(is_numeric(type), -1, state), -1) END AS fitted
    FROM matched
)
SELECT
    coalesce(number, 0) AS variable, step, fitted AS state, weight,
    CASE WHEN holding IS NOT NULL THEN judged.measurement END AS measurement, seconds, is_action, instance,
    CASE WHEN fitted < 0 THEN format('{}{}={}', if(instance < 0, owner, owner || '.' || name), CASE WHEN step < 0 THEN '' ELSE '@' || step END,
        coalesce(measurement_text(judged.measurement), label))
        ELSE '' END AS text
FROM judged;
