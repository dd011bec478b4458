-- Count the members of populations by what was read of them at each step. A member without readings sums to one.
-- A reading is a set of rows of findings. Each different row has a number; the first 63 are bits, since lists are slow.
-- Reads:   wanted(population); named(instance, first, last), the members that are not counted in that range
-- Writes:  tally(step, population, reading, members, example)
-- Params:  $first, $last
CREATE OR REPLACE TEMP TABLE tally AS
WITH found AS MATERIALIZED (
    SELECT step, instance, population, attribute, state, weight
    FROM (FROM all_finding WHERE step BETWEEN $first AND $last)
    JOIN (FROM variable SEMI JOIN wanted USING (population)) USING (variable)
),
numbered AS (
    SELECT attribute, state, weight, row_number() OVER (ORDER BY count(*) DESC, attribute, state, weight) - 1 AS number
    FROM found GROUP BY attribute, state, weight
),
common AS (
    SELECT step, instance, any_value(population) AS population, bit_or(if(number < 63, 1::BIGINT << number, 0)) AS bits
    FROM found JOIN numbered USING (attribute, state, weight) GROUP BY step, instance
),
rare AS (
    SELECT step, instance, string_agg(number, ' ' ORDER BY number) AS numbers
    FROM found JOIN (FROM numbered WHERE number >= 63) USING (attribute, state, weight) GROUP BY step, instance
),
counted AS (
    SELECT step, population, bits, numbers, count(*) AS members, min(seen.instance) AS example
    FROM (FROM common LEFT JOIN rare USING (step, instance)) AS seen
    ANTI JOIN named ON named.instance = seen.instance AND step BETWEEN named.first AND named.last
    GROUP BY ALL
)
SELECT step, population, (bits, numbers) AS reading, members, example FROM counted;
