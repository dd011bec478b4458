-- Rows that prmkb cannot have written. It reads every table of the model and the network, so it is run only by `check` and after a failure.
-- Returns: (table, fault), a row for each kind that is found
WITH numbered(name, number) AS (
    SELECT 'attribute', attribute FROM attribute
    UNION ALL SELECT 'definition', definition FROM definition
    UNION ALL SELECT 'chain', chain FROM chain
    UNION ALL SELECT 'conversion', conversion FROM conversion
    UNION ALL SELECT 'gate', gate FROM gate
    UNION ALL SELECT 'label', state FROM (SELECT DISTINCT state FROM label)
),
placed AS (
    SELECT first_variable + position AS variable, attribute, instance, component FROM placement JOIN attribute USING (class)
)
SELECT name, 'numbers that do not run from 0' FROM numbered
GROUP BY name HAVING count(*) <> count(DISTINCT number) OR min(number) <> 0 OR max(number) <> count(*) - 1
UNION SELECT 'attribute', 'an unknown class or type' FROM attribute
WHERE (role NOT IN ('auxiliary', 'link') AND NOT EXISTS (FROM class WHERE class.class = attribute.class))
    OR NOT EXISTS (FROM label WHERE label.type = attribute.type)
UNION SELECT 'definition', 'an unknown attribute' FROM definition ANTI JOIN attribute USING (attribute)
UNION SELECT 'chain', 'an unknown definition' FROM chain ANTI JOIN definition USING (definition)
UNION SELECT 'cpt', 'no table for a definition' FROM definition ANTI JOIN cpt ON cpt = definition.definition AND cells >= 0
UNION SELECT 'instance', 'no row for a placement' FROM placement ANTI JOIN instance USING (instance)
UNION SELECT 'finding', 'a row on no variable' FROM finding ANTI JOIN variable USING (variable)
UNION SELECT 'arc', 'a row outside the component of its child' FROM arc
ANTI JOIN variable ON variable = child AND variable.component = arc.component
UNION SELECT 'variable', 'no row where a placement has one' FROM placed ANTI JOIN variable USING (variable, attribute, instance, component);
