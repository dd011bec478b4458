-- Store where the tables and arcs of the affected instances differ from their latest ones, which `variable` and `arc` have.
-- Reads:   what `eras.sql` writes, placement, and the model's tables
-- Writes:  past_table, past_parameter, dated_arc
INSERT INTO past_table
WITH compared AS (
    SELECT *, min(definition) OVER same <> max(definition) OVER same AS changes
    FROM era_table WHERE definition IS NOT NULL WINDOW same AS (PARTITION BY instance, attribute, initial)
)
SELECT
    instance, first_variable + position,
    unnest(CASE WHEN attribute IN (SELECT attribute FROM definition WHERE initial) THEN [initial] ELSE [false, true] END),
    first_step, last_step, t.era, definition, r.target, definition
FROM compared AS t JOIN placement USING (instance) JOIN attribute USING (attribute)
LEFT JOIN per_table AS per USING (definition) LEFT JOIN era_reach AS r ON r.era = t.era AND r.route = per.route
WHERE last_step < 1 << 30 AND (
    changes OR per.route IS NOT NULL OR definition IN (SELECT definition FROM formula) OR attribute IN (SELECT attribute FROM additive)
);

INSERT INTO past_parameter
SELECT era.instance, era, p.name, CASE WHEN dated.name IS NULL THEN held.value ELSE coalesce(span.value::DOUBLE, default_value) END
FROM era SEMI JOIN past_table USING (era) JOIN read_parameter AS p USING (class) JOIN era_reach AS r USING (era, route)
JOIN instance AS reached ON reached.instance = r.target
JOIN parameter ON parameter.class = reached.class AND parameter.name = own_name
LEFT JOIN parameter_value AS held ON held.instance = r.target AND held.name = own_name
LEFT JOIN (SELECT DISTINCT instance, name FROM span) AS dated ON dated.instance = r.target AND dated.name = own_name
LEFT JOIN span ON span.instance = r.target AND span.name = own_name AND era.first_step BETWEEN span.first_step AND span.last_step;
DELETE FROM past_parameter WHERE value IS NULL;  -- a blank

INSERT INTO dated_arc
WITH piece AS (
    SELECT instance, '' AS name, definition AS target, NULL::VARCHAR AS value, first_step, last_step
    FROM era_table WHERE definition IS NOT NULL
),
used AS (
    SELECT instance, target AS definition, first_step, last_step FROM joined_spans(piece)
    UNION ALL  -- an instance with one era has the tables of `variable` at all steps
    SELECT DISTINCT instance, unnest([cpt, first_cpt]), 0, 1 << 30 FROM variable
    SEMI JOIN (FROM timed_reach WHERE first_step > 0 OR last_step < 1 << 30) USING (instance) ANTI JOIN era USING (instance)
),
timed AS (
    SELECT
        used.instance, definition, chain, chain.name, chain.type, previous, target,
        greatest(used.first_step, r.first_step) AS first, least(used.last_step, r.last_step) AS last
    FROM used JOIN chain USING (definition) JOIN timed_reach AS r USING (instance, route)
    WHERE first <= last AND (first > 0 OR last < 1 << 30)
)
SELECT
    timed.instance, own.first_variable + reader.position AS child, chain, other.first_variable + read.position,
    coalesce(conversion, -1), first, last, previous OR (read.static AND NOT reader.static)
FROM timed
JOIN definition USING (definition) JOIN attribute AS reader USING (attribute) JOIN placement AS own ON own.instance = timed.instance
JOIN placement AS other ON other.instance = target JOIN attribute AS read ON read.class = other.class AND read.name = timed.name
LEFT JOIN conversion ON conversion.type = read.type AND ancestor = timed.type
ORDER BY last, child;
