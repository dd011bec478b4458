-- The slots and members that count as given, and so must be the same in all worlds. Those of aggregates must also be at all steps.
-- Writes:  fixed_path(class, name, names, kind), the slots and the member of each such chain of an 'aggregate', an 'effect' or a 'density';
--          fixed_member(reader, kind, class, name), each of those with the aggregate or the attribute that reads it
CREATE OR REPLACE TEMP TABLE fixed_path AS
WITH input AS (
    SELECT attribute, unnest(from_json(inputs, '[{"kind": "VARCHAR", "chain": {"slots": ["VARCHAR"], "attribute": "VARCHAR"},
        "by": {"chain": {"slots": ["VARCHAR"], "attribute": "VARCHAR"}}}]')) AS input
    FROM additive
)
SELECT class, name, string_split(unnest([concat_ws('.', route, source), concat_ws('.', route, dated), until]), '.') AS names, 'aggregate' AS kind
FROM number_aggregate
UNION ALL
SELECT class, name, list_append(input.chain.slots, input.chain.attribute), 'effect'
FROM input JOIN attribute USING (attribute) WHERE input.kind <> 'variable'
UNION ALL
SELECT class, name, list_append(input['by'].chain.slots, input['by'].chain.attribute), 'effect'
FROM input JOIN attribute USING (attribute) WHERE input['by'] IS NOT NULL
UNION ALL
SELECT class, name, string_split(split_part(unnest(string_split(numbers, chr(10))), '=', 1), '.'), 'density'
FROM density JOIN definition USING (definition) JOIN attribute USING (attribute);

CREATE OR REPLACE TEMP TABLE fixed_member AS
WITH RECURSIVE walk(reader, kind, class, rest) AS (
    SELECT class || '.' || name, kind, class, names FROM fixed_path
    UNION
    SELECT reader, kind, lineage.class, rest[2:]
    FROM walk JOIN slot ON slot.class = walk.class AND slot = rest[1] JOIN lineage ON ancestor = target
)
SELECT DISTINCT reader, kind, class, rest[1] AS name FROM walk;
