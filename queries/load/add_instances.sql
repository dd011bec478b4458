-- Number the new instances, in an order that the order of a table's rows does not change.
-- Reads:   declared
-- Writes:  instance, dirty
-- Returns: the number added
CREATE OR REPLACE TEMP TABLE newcomer AS
SELECT
    (SELECT coalesce(max(instance), 0) FROM instance)
        + row_number() OVER (ORDER BY declaration, class, try_cast(id AS BIGINT), id) AS instance,
    class, id, naming
FROM (
    -- A table of readings may name an instance by its superclass.
    SELECT coalesce(min(class) FILTER (NOT has_time OR stated IS NOT NULL), min(class)) AS class, id,
        min(naming) AS naming, min(row) FILTER (naming <> 'table') AS declaration
    FROM declared WHERE instance IS NULL GROUP BY family, id
);

INSERT INTO dirty SELECT instance, false FROM newcomer;
INSERT INTO instance FROM newcomer ORDER BY instance;
