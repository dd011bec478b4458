-- What some instances have under one name: a slot's target, a static finding, a property, or their own id.
-- The text that a drafted class keeps beside `other`, or beside an unset slot, comes first.
-- A date is ordered by its number, and is blank without one.
-- Reads:   wanted(k, instance), instance, link, property, variable, attribute, finding, label, parameter, computed
-- Params:  $name; $is_id, whether it stands for the id
-- Writes:  grouped_cell(k, text, low, times), as ranks.sql reads it
CREATE OR REPLACE TEMP TABLE grouped_cell AS
WITH
    linked AS (SELECT link.instance, id FROM link JOIN instance ON instance.instance = target WHERE slot = $name),
    observed AS (
        SELECT instance, any_value(label) AS label, any_value(low) AS low
        FROM variable JOIN attribute USING (attribute) JOIN finding USING (variable) JOIN label USING (type, state)
        WHERE name = $name
        GROUP BY instance
        HAVING count(*) = 1
    ),
    kept AS (SELECT instance, value FROM property WHERE name = $name || '_text'),
    dated AS (SELECT instance, value AS days FROM computed WHERE name = $name),
    undated AS (
        SELECT instance FROM instance SEMI JOIN (FROM parameter WHERE name = $name AND kind = 'date') USING (class)
        ANTI JOIN dated USING (instance)
    ),
    plain AS (
        SELECT instance, value FROM property ANTI JOIN undated USING (instance)
        WHERE name = $name AND value NOT IN missing_words()
    )
SELECT
    k, CASE WHEN $is_id THEN own.id ELSE coalesce(linked.id, kept.value, label, plain.value) END AS text,
    coalesce(low, days) AS low, 1 AS times
FROM wanted
LEFT JOIN instance AS own USING (instance)
LEFT JOIN linked USING (instance)
LEFT JOIN observed USING (instance)
LEFT JOIN dated USING (instance)
LEFT JOIN kept USING (instance)
LEFT JOIN plain USING (instance);
