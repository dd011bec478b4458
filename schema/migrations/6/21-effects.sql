-- The `logistic` and `ordinal` attributes. Their inputs and their written effects are JSON; the latter are NULL for `?`.
CREATE TABLE additive (attribute INTEGER, link VARCHAR, inputs VARCHAR, effects VARCHAR);
-- Fitted effects. They apply for as long as `learned` has the attribute's first table, which has this digest.
CREATE TABLE learned_effects (class VARCHAR, name VARCHAR, digest VARCHAR, effects VARCHAR);
-- The CPTs that those attributes have for each set of fixed inputs, each with one of the instances that use it.
CREATE TABLE cpt_example (cpt INTEGER, instance BIGINT);
