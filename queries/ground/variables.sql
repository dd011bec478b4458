-- One ground variable per instance and attribute, with the table that applies to it.
-- Reads:   placed(instance, first_variable, component), own(instance, attribute, cpt), fallback, instance, attribute, definition
-- Writes:  placement, variable
DELETE FROM placement;
DELETE FROM variable;

INSERT INTO placement
SELECT instance, class, first_variable, component FROM placed JOIN instance USING (instance) ORDER BY instance;

INSERT INTO variable
SELECT
    first_variable + position AS variable, component, instance, attribute,
    coalesce(own.cpt, fallback.definition, first.definition)
FROM placement
JOIN (FROM attribute JOIN definition USING (attribute) WHERE rank = 0) AS first USING (class)
LEFT JOIN fallback USING (instance, attribute)
LEFT JOIN own USING (instance, attribute)
ORDER BY component, variable;
