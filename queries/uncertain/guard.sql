-- Say under which state of which variable each uncertain link is there, and declare the types of those variables.
-- Reads:   candidate, instance, slot
-- Writes:  guarded_link, value_type, label
INSERT INTO guarded_link
WITH stated AS (
    SELECT c.*, multiple, (try_cast(t.id AS BIGINT), t.id, t.class) AS rank
    FROM candidate AS c JOIN instance AS i USING (instance) JOIN slot USING (class, slot) JOIN instance AS t ON t.instance = c.target
),
total AS (SELECT instance, slot, fsum(probability) AS total FROM stated WHERE NOT multiple GROUP BY ALL),
outcome AS (
    SELECT instance, slot, target, multiple, rank, probability / CASE WHEN total > 1 - 1e-9 THEN total ELSE 1 END AS probability
    FROM stated LEFT JOIN total USING (instance, slot)
    UNION ALL
    SELECT instance, slot, NULL, false, NULL, 1 - total FROM total WHERE total <= 1 - 1e-9
)
SELECT
    instance, slot, target, false, probability, instance,
    dense_rank() OVER (PARTITION BY instance ORDER BY slot, CASE WHEN multiple THEN rank END) - 1,
    CASE WHEN multiple THEN 1 ELSE row_number() OVER (PARTITION BY instance, slot ORDER BY target IS NULL, rank) - 1 END,
    CASE WHEN multiple THEN 'boolean' ELSE 'candidates/' || count(*) OVER (PARTITION BY instance, slot) END
FROM outcome ORDER BY 1, 2, 3;

INSERT INTO guarded_link
SELECT g.target, s.slot, g.instance, true, probability, owner, ordinal, state, g.type
FROM guarded_link AS g JOIN instance AS t ON t.instance = g.target JOIN slot AS s ON s.class = t.class AND s.inverse = g.slot
SEMI JOIN member AS m ON m.instance = g.instance AND m.ancestor = s.target;

CREATE OR REPLACE TEMP TABLE new_type AS
SELECT type FROM guarded_link UNION SELECT 'boolean' FROM guarded_link EXCEPT SELECT type FROM value_type;
INSERT INTO value_type BY NAME SELECT type, 'labels' AS kind FROM new_type ORDER BY ALL;
INSERT INTO label BY NAME
SELECT type, state, CASE type WHEN 'boolean' THEN (state = 1)::VARCHAR ELSE state::VARCHAR END AS label
FROM (SELECT type, unnest(range(coalesce(try_cast(split_part(type, '/', 2) AS INTEGER), 2))) AS state FROM new_type) ORDER BY ALL;
