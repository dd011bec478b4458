-- How often complete data meets each cell of the tables.
-- Reads:   observation(world, variable, state), world(world, weight), axis(factor, start, variable, stride)
-- Returns: (cell, count)
SELECT cell, sum(weight) AS count
FROM (
    SELECT world, any_value(start) + sum(stride * state)::BIGINT AS cell
    FROM axis JOIN observation USING (variable) GROUP BY world, factor
)
JOIN world USING (world)
GROUP BY cell;
