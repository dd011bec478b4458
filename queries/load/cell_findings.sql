-- The findings in attribute cells, but for those of likelihood columns.
-- Reads:   located, header, placement, attribute, label
-- Returns: (source, row, variable, step, attribute, found, text, measurement). `found` is the state, or -1 where no
--          label or interval matches. Only there is the text given. The measurement is NULL unless a number
--          has chosen the interval
WITH stated AS (
    SELECT source, row, first_variable + position AS variable, step, attribute, type, value
    FROM (
        SELECT source, row, instance, step, position, attribute, type, cells[item] AS value
        FROM located JOIN (
            SELECT source, header.position AS item, class, attribute.position, attribute, type
            FROM header JOIN attribute USING (name) WHERE role <> 'factor' AND weighs IS NULL
        ) USING (source, class)
    )
    JOIN placement USING (instance)
    WHERE value IS NOT NULL
),
scale AS (SELECT type, list({low: low, high: high, state: state} ORDER BY low) AS bins FROM label WHERE low IS NOT NULL GROUP BY type),
matched AS (
    SELECT stated.*, state, bins, CASE WHEN bins IS NOT NULL OR is_numeric(stated.type) THEN as_number(value) END AS number
    FROM stated
    LEFT JOIN label ON label.type = stated.type AND label.label = value
    LEFT JOIN scale ON scale.type = stated.type
),
chosen AS (
    SELECT *, coalesce(state, list_filter(bins, lambda bin: number BETWEEN bin.low AND bin.high)[-1].state,
        if(can_be_value(type, number), 0, -1)) AS found
    FROM matched
)
SELECT
    source, row, variable, step, attribute, found,
    CASE WHEN found < 0 THEN value END AS text,
    CASE WHEN state IS NULL AND found >= 0 THEN number END AS measurement
FROM chosen;
