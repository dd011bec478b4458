-- How often the data meets each cell of the tables. A family with a blank counts for nothing.
-- Reads:   observation(world, variable, state), world(world, weight), axis(factor, start, axes, variable, stride)
-- Returns: (cell, count)
SELECT cell, sum(weight) AS count
FROM (
    SELECT world, any_value(start) + sum(stride * state)::BIGINT AS cell
    FROM axis JOIN observation USING (variable)
    GROUP BY world, factor
    HAVING count(*) = any_value(axes)
)
JOIN world USING (world)
GROUP BY cell;
