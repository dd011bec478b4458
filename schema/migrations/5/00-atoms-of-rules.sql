-- Atoms of rules can be variables, and tables can be stored for rules to read.
CREATE TABLE predicate (name VARCHAR, arity INTEGER, whole BOOLEAN);
CREATE TABLE atom_class (class VARCHAR, choice VARCHAR);
CREATE TABLE atom_request (position INTEGER, id VARCHAR, state BOOLEAN);
CREATE TABLE fact_table (name VARCHAR, columns VARCHAR[]);
CREATE TABLE fact (name VARCHAR, cells VARCHAR[]);
