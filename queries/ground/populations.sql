-- Mark populations in the touched components: many instances with the same tables under the same few parents,
-- which nothing reads, which never change, and which carry nothing from step to step. Their readings can be counted.
-- Reads:   variable, arc, attribute, chain, definition
-- Writes:  variable.population
CREATE OR REPLACE TEMP TABLE counted AS
WITH local AS (FROM variable SEMI JOIN touched USING (component)),
forgetful AS (
    SELECT instance, component, list_sort(list((attribute, cpt))) AS tables
    FROM local JOIN attribute USING (attribute)
    GROUP BY ALL HAVING bool_and(NOT static AND role = 'directed' AND cpt = first_cpt AND NOT is_numeric(type))
),
reading AS MATERIALIZED (
    SELECT r.instance AS reader, p.instance AS read, chain, parent
    FROM arc LEFT JOIN chain USING (chain) JOIN local AS r ON r.variable = child JOIN local AS p ON p.variable = parent
    WHERE route <> '' OR previous OR is_gate(r.cpt)
),
outside AS (
    SELECT reader AS instance, list_sort(list((chain, parent))) AS parents,
        count(*) > 8 OR bool_or(previous OR function IS NOT NULL) AS unfit
    FROM reading JOIN chain USING (chain) JOIN definition USING (definition) GROUP BY reader
)
SELECT instance, min(instance) OVER alike AS population
FROM forgetful LEFT JOIN outside USING (instance) ANTI JOIN reading ON read = instance
WHERE unfit IS NOT true AND instance NOT IN (
    SELECT instance FROM past_table UNION ALL SELECT instance FROM dated_arc
    UNION ALL SELECT instance FROM local SEMI JOIN dated_arc ON parent = variable
)
WINDOW alike AS (PARTITION BY component, tables, parents)
QUALIFY count(*) OVER alike >= 8;

UPDATE variable SET population = NULL
WHERE population IS NOT NULL AND component IN (FROM touched) AND instance NOT IN (SELECT instance FROM counted);
UPDATE variable SET population = counted.population FROM counted
WHERE counted.instance = variable.instance AND variable.population IS DISTINCT FROM counted.population;
