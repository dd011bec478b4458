-- The views and macros that prmkb's own statements use. A migration makes them again.

-- Each instance under every class and interface by which it can be named.
CREATE VIEW member AS SELECT ancestor, instance.* FROM instance JOIN lineage USING (class);

-- The instances that do not exist at every step.
CREATE VIEW life AS
SELECT
    instance, coalesce(max(try_cast(value AS INTEGER)) FILTER (name = 'first_step'), 0) AS first_step,
    coalesce(max(try_cast(value AS INTEGER)) FILTER (name = 'last_step'), 1 << 30) AS last_step
FROM property WHERE name IN ('first_step', 'last_step') GROUP BY instance;

-- The learned cells under each definition that they apply to.
CREATE VIEW fitted AS
SELECT definition, instance, cell, probability, count, written
FROM learned
JOIN (SELECT declarer AS class, name, digest, definition FROM attribute JOIN definition USING (attribute)) USING (class, name, digest);

-- The definitions whose entries are still a placeholder.
CREATE VIEW unlearned AS FROM unknown_table ANTI JOIN fitted USING (definition);

CREATE MACRO instance_name(naming, class, id) AS
    CASE naming WHEN 'table' THEN class || '[' || id || ']' WHEN 'plain' THEN class ELSE id END;
CREATE MACRO variable_name(naming, class, id, attribute) AS
    CASE naming WHEN 'plain' THEN attribute WHEN 'lifted' THEN id WHEN 'atom' THEN id
    ELSE instance_name(naming, class, id) || '.' || attribute END;
CREATE MACRO is_gate(cpt) AS cpt >= 1 << 30;
CREATE MACRO measurement_text(number) AS regexp_replace(number::DOUBLE::VARCHAR, '\.0$', '');
