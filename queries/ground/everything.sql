-- Start to ground all instances afresh.
-- Writes:  affected(instance, class)
CREATE OR REPLACE TEMP VIEW affected AS SELECT instance, class FROM instance;
DELETE FROM placement;
DELETE FROM variable;
DELETE FROM arc;
DELETE FROM dated_arc;
DELETE FROM past_table;
DELETE FROM past_parameter;
