-- Number a CPT for each instance that has learned its version of a `per` table, or with $every for all that could.
-- Reads:   per_table, definition, attribute, instance, link, fitted
-- Writes:  own(instance, definition, owner, cpt), with a row for each instance that uses the CPT, or else one for NULL
-- Params:  $first, the number of the first CPT; $every
CREATE OR REPLACE TEMP TABLE own AS
WITH RECURSIVE walk(instance, definition, owner, rest) AS (
    SELECT instance, definition, instance, list_filter(string_split(route, '.'), lambda slot: slot <> '')
    FROM per_table JOIN definition USING (definition) JOIN attribute USING (attribute) JOIN instance USING (class)
    WHERE naming <> 'plain'
    UNION ALL
    SELECT walk.instance, definition, target, rest[2:] FROM walk JOIN link ON link.instance = owner AND slot = rest[1]
),
reached AS (
    SELECT instance, definition, owner FROM walk WHERE len(rest) = 0
    UNION ALL SELECT DISTINCT era, definition, owner FROM past_table WHERE owner IS NOT NULL
),
owned AS (
    SELECT definition, instance AS owner FROM fitted WHERE instance IS NOT NULL
    UNION
    SELECT definition, owner FROM reached WHERE $every
)
SELECT instance, definition, owner, cpt
FROM (SELECT *, $first - 1 + row_number() OVER (ORDER BY definition, owner) AS cpt FROM owned)
LEFT JOIN reached USING (definition, owner);
