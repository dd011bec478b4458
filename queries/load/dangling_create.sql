-- Add an instance for each id that slot cells name in vain. An interface has none, and an id stays unique.
-- Reads:   pointer, class, member, spelling, id_key
-- Writes:  instance, dirty
-- Returns: the number added
CREATE OR REPLACE TEMP TABLE created AS
SELECT (SELECT max(instance) FROM instance) + row_number() OVER (ORDER BY class, try_cast(id AS BIGINT), id) AS instance, class, id
FROM (
    SELECT arg_max(wanted, depth) AS class, arg_min(nfc_normalize(value), (length(value), value)) AS id
    FROM (SELECT DISTINCT wanted, value FROM pointer WHERE target IS NULL AND value IS NOT NULL AND misfit IS NULL)
    JOIN (FROM class WHERE NOT interface) AS c ON c.class = wanted
    JOIN (SELECT class AS wanted, count(*) AS depth FROM lineage GROUP BY class) USING (wanted)
    ANTI JOIN member ON ancestor = family AND id_key(member.id) = id_key(value)
    WHERE NOT (suffix(value, ']') AND split_part(value, '[', 1) IN (SELECT spelling FROM spelling))
    GROUP BY family, id_key(value)
);

INSERT INTO dirty SELECT instance, false FROM created;
INSERT INTO instance SELECT instance, class, id, 'table' FROM created ORDER BY instance;
