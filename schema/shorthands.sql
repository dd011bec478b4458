-- The views and macros that prmkb's own statements use. A migration makes them again.

-- Each instance under every class and interface by which it can be named.
CREATE VIEW member AS SELECT ancestor, instance.* FROM instance JOIN lineage USING (class);

-- The instances that do not exist at every step.
CREATE VIEW life AS
SELECT
    instance, coalesce(max(try_cast(value AS INTEGER)) FILTER (name = 'first_step'), 0) AS first_step,
    coalesce(max(try_cast(value AS INTEGER)) FILTER (name = 'last_step'), 1 << 30) AS last_step
FROM property WHERE name IN ('first_step', 'last_step') GROUP BY instance;

-- Each parameter of each instance that is not blank, and whether it is only the default.
CREATE VIEW parameter_value AS
FROM (
    SELECT instance, class, name, coalesce(own, default_value) AS value, own IS NULL AS is_default
    FROM (
        SELECT
            instance, class, name, default_value,
            CASE WHEN kind = 'date' OR function IS NOT NULL THEN computed.value ELSE try_cast(property.value AS DOUBLE) END AS own
        FROM instance JOIN (FROM parameter LEFT JOIN number_aggregate USING (class, name)) USING (class)
        LEFT JOIN property USING (instance, name) LEFT JOIN computed USING (instance, name)
    )
)
WHERE value IS NOT NULL;

-- The properties, and with them the aggregates as text.
CREATE VIEW shown_property AS
FROM property
UNION ALL
SELECT instance, name, regexp_replace(value::VARCHAR, '\.0$', '')
FROM computed JOIN instance USING (instance) SEMI JOIN number_aggregate USING (class, name);

-- The links that hold at some step or in some world. One may come several times.
CREATE VIEW every_link AS
SELECT instance, slot, target FROM link
UNION ALL SELECT instance, name, target FROM span WHERE target IS NOT NULL AND last_step < 1 << 30
UNION ALL SELECT instance, slot, target FROM guarded_link WHERE target IS NOT NULL;

-- Each link and each arc with the steps at which it holds.
CREATE VIEW timed_link AS
SELECT instance, slot, target, derived, 0 AS first_step, 1 << 30 AS last_step
FROM link ANTI JOIN (SELECT instance, name AS slot, target FROM span) USING (instance, slot, target)
UNION ALL
SELECT instance, name, target, origin <> 'table', first_step, last_step FROM span WHERE target IS NOT NULL;
CREATE VIEW timed_arc AS
SELECT component, child, chain, parent, 0 AS first_step, 1 << 30 AS last_step FROM arc ANTI JOIN dated_arc USING (child, chain, parent)
UNION ALL
SELECT component, child, chain, parent, first_step, last_step FROM dated_arc JOIN placement USING (instance);

-- The learned cells under each definition that they apply to.
CREATE VIEW fitted AS
SELECT definition, instance, cell, probability, count, written
FROM learned
JOIN (SELECT declarer AS class, name, digest, definition FROM attribute JOIN definition USING (attribute)) USING (class, name, digest);

-- Each `logistic` and `ordinal` attribute, with the effects that it now has.
CREATE VIEW current_additive AS
SELECT
    attribute, a.class, declarer, a.name, type, link, inputs, additive.effects AS written,
    coalesce(fit.effects, additive.effects) AS effects, fit.effects IS NOT NULL AS learned
FROM additive JOIN attribute AS a USING (attribute)
JOIN (FROM definition WHERE rank = 0 AND NOT initial) AS d USING (attribute)
LEFT JOIN (FROM learned_effects SEMI JOIN learned USING (class, name, digest)) AS fit
    ON (fit.class, fit.name, fit.digest) = (declarer, a.name, d.digest);

-- The definitions whose entries are still a placeholder.
CREATE VIEW unlearned AS FROM unknown_table ANTI JOIN fitted USING (definition);

-- The cells of the densities as they now are.
CREATE VIEW density_value AS
SELECT d.*, fitted.cell IS NOT NULL AS learned, coalesce(probability, value) AS now
FROM density_cell AS d LEFT JOIN fitted ON fitted.definition = d.definition AND fitted.cell = -1 - d.cell;

CREATE MACRO is_numeric(type) AS prefix(type, '(normal ') OR prefix(type, '(poisson ');
-- Whether a number can be the value of a numeric attribute.
CREATE MACRO can_be_value(type, number) AS
    prefix(type, '(normal ') AND number IS NOT NULL OR prefix(type, '(poisson ') AND number BETWEEN 0 AND 1e15 AND number % 1 = 0;
CREATE MACRO instance_name(naming, class, id) AS
    CASE naming WHEN 'table' THEN class || '[' || id || ']' WHEN 'plain' THEN class ELSE id END;
CREATE MACRO variable_name(naming, class, id, attribute) AS
    CASE naming WHEN 'plain' THEN attribute WHEN 'lifted' THEN id WHEN 'atom' THEN id
    ELSE instance_name(naming, class, id) || '.' || attribute END;
CREATE MACRO is_gate(cpt) AS cpt >= 1 << 30;
CREATE MACRO measurement_text(number) AS regexp_replace(number::DOUBLE::VARCHAR, '\.0$', '');

-- Every stored reading: those that keep their own time, and the other findings as of the beginning of their steps.
CREATE VIEW all_reading AS
FROM reading UNION ALL BY NAME SELECT *, 0.0::DOUBLE AS seconds FROM all_finding ANTI JOIN reading USING (step, variable);
