-- What patterns and cached factors depend on, hashed by name and value, so that renumbering changes nothing.
-- Writes:  table_digest(cpt, digest); instance_digest(instance, digest), for the instances of matches
CREATE OR REPLACE TEMP TABLE table_digest AS
SELECT cpt, hash(class, name, digest, cells_digest) AS digest
FROM cpt JOIN definition USING (definition) JOIN attribute USING (attribute)
LEFT JOIN (SELECT cpt, bit_xor(hash(hash(cell, probability))) AS cells_digest FROM entry GROUP BY cpt) USING (cpt);

CREATE OR REPLACE TEMP TABLE instance_digest AS
WITH crossing AS MATERIALIZED (
    SELECT r.instance AS reader, p.instance AS read, hash(hash(r.instance, p.instance, route, name)) AS digest
    FROM arc JOIN chain USING (chain) JOIN variable AS r ON r.variable = child JOIN variable AS p ON p.variable = parent
    WHERE route <> ''
),
term AS (
    SELECT instance, digest FROM variable JOIN table_digest USING (cpt)
    UNION ALL SELECT reader, digest FROM crossing
    UNION ALL SELECT read, digest FROM crossing
)
SELECT instance, hash(sum(digest)) AS digest FROM term SEMI JOIN match USING (instance) GROUP BY instance;
