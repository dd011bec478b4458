-- Take the variables' numbers from instances that change class, or from all, and set their findings aside by name.
-- Reads:   all_finding, variable, placement, instance, attribute, label
-- Writes:  carried, which `restore_findings.sql` puts back; touched
-- Params:  $all
-- Returns: (instance), one row per instance displaced
CREATE TEMP TABLE IF NOT EXISTS carried (
    instance BIGINT, owner VARCHAR, name VARCHAR, step INTEGER, label VARCHAR, weight DOUBLE, measurement DOUBLE
);

WITH displaced AS MATERIALIZED (
    SELECT instance, component, instance_name(i.naming, p.class, i.id) AS owner
    FROM placement AS p LEFT JOIN instance AS i USING (instance)
    WHERE $all OR p.class IS DISTINCT FROM i.class
),
held AS (
    INSERT INTO carried
    SELECT instance, owner, name, step, label, weight, measurement
    FROM all_finding JOIN variable USING (variable) JOIN displaced USING (instance)
    JOIN attribute USING (attribute) JOIN label USING (type, state)
),
noted AS (INSERT INTO touched SELECT DISTINCT component FROM displaced)
DELETE FROM placement WHERE instance IN (SELECT instance FROM displaced) RETURNING instance;
