-- Readings keep their own time, and actions are stored. An earlier finding counts as read when its step began.
CREATE TABLE reading (step INTEGER, variable BIGINT, state INTEGER, weight DOUBLE, measurement DOUBLE, seconds DOUBLE);
CREATE TABLE action (step INTEGER, variable BIGINT, state INTEGER, weight DOUBLE, measurement DOUBLE, seconds DOUBLE);
