-- The parameters that are aggregates. `route` has the slots, joined by dots. If there is a cut-off, a row counts
-- if its number `dated` is less than the owner's number `until`.
CREATE TABLE number_aggregate (
    class VARCHAR, name VARCHAR, function VARCHAR, route VARCHAR, source VARCHAR, label VARCHAR, dated VARCHAR, until VARCHAR
);
-- The values of the parameters that are aggregates, and of those that are dates, in days since 1970. A blank has no row.
CREATE TABLE computed (instance BIGINT, name VARCHAR, value DOUBLE);
