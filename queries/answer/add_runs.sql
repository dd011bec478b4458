-- Add runs to an answer.
-- Reads:   runs(rank, step, instance, attribute, outcome, length, p0, p1, ..., m0, m1, ...)
-- Fields:  the columns of the probabilities, and those of the margins, if there are any
INSERT INTO answer_run
SELECT rank, step, instance, attribute, outcome, [{probabilities}][:length], [{margins}][:length] FROM runs;
