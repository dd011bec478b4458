-- The tables for one range of time steps. DuckDB has no partitions of its own.

-- As `finding`.
CREATE TABLE $finding (step INTEGER, variable BIGINT, state INTEGER, weight DOUBLE, measurement DOUBLE);
-- The forward message of a component after a step is a product of factors, with a row for each variable of
-- each. A component's scales add up to the log of what was taken out, and are on a row with variable -1.
CREATE TABLE $message (
    step INTEGER,
    tame DOUBLE,  -- 0 for an exact message
    component BIGINT, factor BIGINT, variable BIGINT, shape BIGINT, log_scale DOUBLE
);
-- The table of all the factors of one shape, row-major over their variables in ascending order.
CREATE TABLE $shape (step INTEGER, tame DOUBLE, shape BIGINT, cell INTEGER, log_p DOUBLE);
