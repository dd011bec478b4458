-- Adds the files of Datalog rules, and what their grounding needs.
CREATE TABLE rule_file (name VARCHAR, text VARCHAR);
CREATE TABLE gate (gate INTEGER, function VARCHAR, state INTEGER, input_type VARCHAR);
CREATE TABLE tie (instance BIGINT, target BIGINT);
ALTER TABLE prmkb ADD COLUMN rules_revision BIGINT;
