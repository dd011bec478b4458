-- Derive the links of rules and inverses afresh. A rule reads these three views, whose `links` has only the
-- links of tables and those derived so far.
CREATE OR REPLACE TEMP TABLE derived_link (instance BIGINT, slot VARCHAR, target BIGINT);
CREATE OR REPLACE TEMP TABLE datalog_slot (class VARCHAR, slot VARCHAR, origin VARCHAR, scoped BOOLEAN);
CREATE OR REPLACE TEMP TABLE rule_scope (instance BIGINT);
-- A link that Datalog rules gave is kept if the write cannot bear on its instance.
CREATE OR REPLACE TEMP VIEW old_link AS
SELECT instance, slot, target,
    slot IN (SELECT slot FROM datalog_slot WHERE scoped) AND instance NOT IN (FROM rule_scope) AS kept
FROM link WHERE derived;
CREATE OR REPLACE TEMP VIEW known_link AS
SELECT instance, slot, target FROM link WHERE NOT derived UNION ALL FROM derived_link;

CREATE OR REPLACE TEMP VIEW instances AS SELECT class, id FROM instance WHERE naming NOT IN ('plain', 'atom');
CREATE OR REPLACE TEMP VIEW links AS
SELECT i.class, i.id, slot, t.class AS target_class, t.id AS target_id
FROM known_link JOIN instance AS i USING (instance) JOIN instance AS t ON t.instance = target;
-- A property that names an instance has its accents composed as that id has, so that the two are equal.
CREATE OR REPLACE TEMP VIEW properties AS
SELECT class, id, name, coalesce(stored, value) AS value
FROM property JOIN instance USING (instance)
LEFT JOIN (
    SELECT nfc_normalize(id) AS composed, min(id) AS stored FROM instance WHERE strlen(id) > length(id)
    GROUP BY composed HAVING min(id) = max(id)
) ON composed = nfc_normalize(value);
