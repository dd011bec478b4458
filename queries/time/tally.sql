-- Count the members of populations by what was read of them at each step. A member without readings sums to one.
-- Reads:   wanted(population); named(instance, first, last), the members that are not counted in that range
-- Writes:  tally(step, population, reading, members, example)
-- Params:  $first, $last
CREATE OR REPLACE TEMP TABLE tally AS
WITH seen AS (
    SELECT step, instance, any_value(population) AS population, list_sort(list((attribute, state, weight))) AS reading
    FROM (FROM all_finding WHERE step BETWEEN $first AND $last)
    JOIN (FROM variable SEMI JOIN wanted USING (population)) USING (variable)
    GROUP BY step, instance
)
SELECT step, population, reading, count(*) AS members, min(seen.instance) AS example
FROM seen ANTI JOIN named ON named.instance = seen.instance AND step BETWEEN named.first AND named.last
GROUP BY ALL;
