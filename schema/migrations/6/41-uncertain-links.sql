-- Links may be uncertain. Those of earlier formats are certain.
CREATE TABLE candidate (instance BIGINT, slot VARCHAR, target BIGINT, probability DOUBLE);
CREATE TABLE guarded_link (
    instance BIGINT, slot VARCHAR, target BIGINT, derived BOOLEAN, probability DOUBLE,
    owner BIGINT, ordinal INTEGER, state INTEGER, type VARCHAR
);
CREATE TABLE link_variable (variable BIGINT, instance BIGINT, ordinal INTEGER, slot VARCHAR, name VARCHAR, attribute INTEGER);
