-- Store the past of the gates that hold for a span of steps: each is false before it, and true in it.
-- Reads:   during(instance, variable, first_step, last_step)
-- Writes:  past_table
-- Params:  $no, $yes, the tables of a gate that is false and of one that is true
INSERT INTO past_table BY NAME
SELECT *, cpt AS definition, unnest([false, true]) AS initial
FROM (
    SELECT instance, variable, 0 AS first_step, first_step - 1 AS last_step, $no AS cpt FROM during WHERE first_step > 0
    UNION ALL
    SELECT *, $yes FROM during WHERE last_step < 1 << 30
);
