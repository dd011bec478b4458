-- The instances to ground again: the dirty ones, and those whose slot chains can pass through one.
-- Reads:   dirty, every_link, instance
-- Writes:  affected(instance, class)
-- Params:  $longest, the most slots in a chain; $deep, false if no chain can pass through one, to spare reading the links
CREATE OR REPLACE TEMP TABLE affected AS
WITH RECURSIVE reader(instance, slots) AS (
    SELECT instance, $longest - (NOT moved)::INTEGER FROM dirty
    UNION
    SELECT link.instance, slots - 1 FROM reader JOIN every_link AS link ON target = reader.instance WHERE slots > 0 AND $deep
)
SELECT instance, class FROM instance SEMI JOIN reader USING (instance);
