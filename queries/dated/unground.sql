-- Take out the past of the affected instances.
-- Reads:   affected
DELETE FROM dated_arc WHERE instance IN (SELECT instance FROM affected);
DELETE FROM past_table WHERE instance IN (SELECT instance FROM affected);
DELETE FROM past_parameter WHERE instance IN (SELECT instance FROM affected);
