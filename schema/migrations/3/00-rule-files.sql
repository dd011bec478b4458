-- Adds the files of Datalog rules.
CREATE TABLE rule_file (name VARCHAR, text VARCHAR);
