-- An answer's cells, by number. An outcome is a state of an attribute.
CREATE OR REPLACE TEMP TABLE answer_cell (rank BIGINT, step INTEGER, instance BIGINT, outcome INTEGER, probability DOUBLE);
