-- Take the variables' numbers from instances that change class, or from all, and set their findings aside by name.
-- Reads:   finding, variable, placement, instance, attribute, label
-- Writes:  carried, which `restore_findings.sql` puts back
-- Params:  $all
CREATE TEMP TABLE IF NOT EXISTS carried (
    instance BIGINT, owner VARCHAR, name VARCHAR, label VARCHAR, weight DOUBLE
);

WITH displaced AS MATERIALIZED (
    SELECT instance, instance_name(i.naming, p.class, i.id) AS owner
    FROM placement AS p LEFT JOIN instance AS i USING (instance)
    WHERE $all OR p.class IS DISTINCT FROM i.class
),
held AS MATERIALIZED (FROM finding JOIN variable USING (variable) JOIN displaced USING (instance)),
unplaced AS (DELETE FROM placement WHERE instance IN (SELECT instance FROM displaced)),
dropped AS (DELETE FROM finding WHERE variable IN (SELECT variable FROM held))
INSERT INTO carried
SELECT instance, owner, name, label, weight FROM held JOIN attribute USING (attribute) JOIN label USING (type, state);
