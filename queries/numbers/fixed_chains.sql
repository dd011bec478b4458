-- The slots and members that count as given, and so must have one value for all steps and in all worlds.
-- Writes:  fixed_member(reader, class, name): the aggregate or the attribute that reads each
CREATE OR REPLACE TEMP TABLE fixed_member AS
WITH RECURSIVE input AS (
    SELECT attribute, unnest(from_json(inputs, '[{"kind": "VARCHAR", "chain": {"slots": ["VARCHAR"], "attribute": "VARCHAR"}}]')) AS input
    FROM additive
),
path AS (
    SELECT class, name, string_split(unnest([concat_ws('.', route, source), concat_ws('.', route, dated), until]), '.') AS names
    FROM number_aggregate
    UNION ALL
    SELECT class, name, list_append(input.chain.slots, input.chain.attribute)
    FROM input JOIN attribute USING (attribute) WHERE input.kind <> 'variable'
    UNION ALL
    SELECT class, name, string_split(unnest(string_split(numbers, ' ')), '.')
    FROM density JOIN definition USING (definition) JOIN attribute USING (attribute)
),
walk(reader, class, rest) AS (
    SELECT class || '.' || name, class, names FROM path
    UNION
    SELECT reader, lineage.class, rest[2:] FROM walk JOIN slot ON slot.class = walk.class AND slot = rest[1] JOIN lineage ON ancestor = target
)
SELECT DISTINCT reader, class, rest[1] AS name FROM walk;
