-- Undo `at_step.sql`.
DROP TABLE temp.link;
DROP TABLE temp.property;
