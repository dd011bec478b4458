-- Store the variables of the uncertain links, with an attribute for each class, name and list of candidates.
-- Reads:   new_link_variable, numbered(instance, ordinal, variable, cpt), placement
-- Writes:  attribute, label, link_variable, variable
CREATE OR REPLACE TEMP TABLE link_kind AS
SELECT *, (SELECT count(*) FROM attribute) - 1 + row_number() OVER (ORDER BY class, slot, first) AS attribute
FROM (SELECT class, slot, name, labels, min((instance, ordinal)) AS first FROM new_link_variable GROUP BY ALL);

INSERT INTO attribute BY NAME
SELECT
    attribute, '(links)' AS class, name, CASE WHEN labels IS NULL THEN 'boolean' ELSE 'link/' || attribute END AS type,
    0 AS position, 'link' AS role, true AS static, class AS declarer
FROM link_kind ORDER BY attribute;
INSERT INTO label BY NAME
SELECT 'link/' || attribute AS type, generate_subscripts(labels, 1) - 1 AS state, unnest(labels) AS label FROM link_kind ORDER BY attribute, state;

INSERT INTO link_variable
SELECT variable, instance, ordinal, v.slot, v.name, attribute
FROM new_link_variable AS v JOIN numbered USING (instance, ordinal)
JOIN link_kind AS k ON k.class = v.class AND k.name = v.name AND k.labels IS NOT DISTINCT FROM v.labels ORDER BY variable;
INSERT INTO variable BY NAME
SELECT variable, component, instance, attribute, cpt, cpt AS first_cpt
FROM link_variable JOIN numbered USING (instance, variable) JOIN placement USING (instance) ORDER BY variable;
