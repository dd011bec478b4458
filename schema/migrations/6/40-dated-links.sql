-- Slots and parameters may hold from a step on. Those of earlier formats hold at all steps.
CREATE TABLE dated_value (instance BIGINT, name VARCHAR, step INTEGER, target BIGINT, value VARCHAR, seconds DOUBLE);
CREATE TABLE span (
    instance BIGINT, name VARCHAR, target BIGINT, value VARCHAR, first_step INTEGER, last_step INTEGER, origin VARCHAR
);
CREATE TABLE dated_arc (
    instance BIGINT, child BIGINT, chain INTEGER, parent BIGINT, conversion INTEGER, first_step INTEGER, last_step INTEGER,
    remembered BOOLEAN
);
CREATE TABLE past_table (
    instance BIGINT, variable BIGINT, initial BOOLEAN, first_step INTEGER, last_step INTEGER,
    era BIGINT, definition INTEGER, owner BIGINT, cpt INTEGER
);
CREATE TABLE past_parameter (instance BIGINT, era BIGINT, name VARCHAR, value DOUBLE);
