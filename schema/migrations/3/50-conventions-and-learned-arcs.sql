-- How tables are read, what `fit --structure` found, and the options that `evaluate` learns again with.
CREATE TABLE convention (subject VARCHAR, name VARCHAR, value VARCHAR);
CREATE TABLE learned_family (class VARCHAR, attribute VARCHAR, written VARCHAR, learned VARCHAR);
CREATE TABLE fit_option (name VARCHAR, value VARCHAR);
