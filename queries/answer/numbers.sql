-- The numeric variables of an answer.
-- Reads:   numbers(rank, step, class, instance, attribute, time, name, margin, mean, sd, q05, q50, q95); answer
-- Writes:  answer_number, whose time has the type of that in `answer`
CREATE OR REPLACE TEMP TABLE answer_number AS
SELECT rank, step, class, instance, attribute, time, name, margin, 0.0::DOUBLE AS mean, mean AS sd, mean AS q05, mean AS q50, mean AS q95
FROM answer LIMIT 0;
INSERT INTO answer_number BY NAME FROM numbers;
