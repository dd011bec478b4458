-- Take the variables' numbers from instances that change class, or from all, and set their readings and actions aside by name.
-- Reads:   all_reading, action, variable, placement, instance, attribute, label
-- Writes:  carried, which `restore_findings.sql` puts back; touched
-- Params:  $all
-- Returns: (instance), one row per instance displaced
CREATE TEMP TABLE IF NOT EXISTS carried (
    instance BIGINT, owner VARCHAR, name VARCHAR, step INTEGER, label VARCHAR, weight DOUBLE, measurement DOUBLE,
    seconds DOUBLE, is_action BOOLEAN
);

WITH displaced AS MATERIALIZED (
    SELECT instance, component, instance_name(i.naming, p.class, i.id) AS owner
    FROM placement AS p LEFT JOIN instance AS i USING (instance)
    WHERE $all OR p.class IS DISTINCT FROM i.class
),
held AS (
    INSERT INTO carried
    SELECT instance, owner, name, step, label, weight, measurement, seconds, is_action
    FROM (SELECT *, false AS is_action FROM all_reading UNION ALL BY NAME SELECT *, true AS is_action FROM action)
    JOIN variable USING (variable) JOIN displaced USING (instance)
    JOIN attribute USING (attribute) JOIN label USING (type, state)
),
noted AS (INSERT INTO touched SELECT DISTINCT component FROM displaced)
DELETE FROM placement WHERE instance IN (SELECT instance FROM displaced) RETURNING instance;
