-- An answer's cells, as runs: the probabilities of consecutive outcomes, from `outcome` on. An outcome is a state of an attribute.
-- A cell's variable has the run's `rank` if it has the run's `attribute`, and each further attribute has the next rank.
CREATE OR REPLACE TEMP TABLE answer_run (
    rank BIGINT, step INTEGER, instance BIGINT, attribute INTEGER, outcome INTEGER, probabilities DOUBLE[], margins DOUBLE[]
);
