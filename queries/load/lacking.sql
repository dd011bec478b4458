-- The stored instances that the sources of a --sync lack. A table speaks for its class and, if it has a class
-- column, for every subclass; otherwise only for the subclasses of which it lists an instance.
-- Reads:   source, declared, lineage, instance
-- Writes:  covered(class)
-- Returns: (instance)
CREATE OR REPLACE TEMP TABLE covered AS
SELECT subject AS class FROM source WHERE whole AND declares
UNION SELECT class FROM source JOIN lineage ON ancestor = subject WHERE whole AND declares AND has_class
UNION SELECT old_class FROM declared JOIN source USING (source) WHERE whole AND source.naming = 'table';

SELECT instance FROM instance
ANTI JOIN (FROM declared WHERE NOT has_time) USING (instance)
WHERE naming <> 'plain'
    AND (class IN (FROM covered) OR naming IN (SELECT naming FROM source WHERE whole AND naming <> 'table'));
