-- Gather the cells of the tables. A finding is a cell if it is one state or a number, in a column that a table can have.
-- Reads:   exported, property, all_finding, variable, attribute, label, tabular(attribute)
-- Writes:  exported_finding, exported_cell; a cell that holds at all steps has step -1
-- Returns: (written class, its columns, whether it has readings), one row per class that needs a table
CREATE OR REPLACE TEMP TABLE exported_finding AS
SELECT
    instance, step, variable, name, any_value(type) AS type,
    CASE WHEN count(*) = 1 AND min(weight) = 1 THEN coalesce(measurement_text(any_value(measurement)), any_value(label)) END AS label,
    CASE WHEN count(*) > 1 OR min(weight) <> 1 THEN map(list(state), list(weight)) END AS weights,
    bool_and(attribute IN (FROM tabular)) AND count(*) = 1 AND min(weight) = 1 AS is_cell
FROM all_finding JOIN variable USING (variable) JOIN attribute USING (attribute) JOIN label USING (type, state)
GROUP BY instance, step, variable, name;

-- The earliest dated value also holds before its step, which a row without a time has to say.
CREATE OR REPLACE TEMP VIEW exported_value AS
FROM dated_value
UNION
SELECT * REPLACE (-1 AS step) FROM dated_value QUALIFY dated_value.step = min(dated_value.step) OVER (PARTITION BY instance, name);

CREATE OR REPLACE TEMP TABLE exported_cell AS
SELECT instance, -1 AS step, name, value FROM property ANTI JOIN dated_value USING (instance, name)
UNION ALL
SELECT instance, step, name, CASE WHEN step < 0 THEN value ELSE coalesce(value, '-') END
FROM exported_value JOIN instance USING (instance) SEMI JOIN parameter USING (class, name)
UNION ALL
SELECT instance, step, name, label FROM exported_finding WHERE is_cell;

SELECT written, list_sort(coalesce(list(DISTINCT name) FILTER (name IS NOT NULL), [])), coalesce(max(step), -1) >= 0
FROM exported LEFT JOIN exported_cell USING (instance)
WHERE naming IN ('table', 'system')
GROUP BY written ORDER BY written;
