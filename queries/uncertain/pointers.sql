-- Set aside the slots for which some row has a probability, and leave their rows in `pointer` to be checked.
-- Reads:   pointer, located, weighing(source), the tables whose last cell is a probability
-- Writes:  stated_candidate, certain_pointer, pointer
CREATE OR REPLACE TEMP TABLE stated_candidate AS
WITH weighed AS (
    SELECT pointer.*, step, CASE WHEN cells[-1] NOT IN missing_words() THEN cells[-1] END AS text
    FROM pointer JOIN (FROM located SEMI JOIN weighing USING (source)) USING (source, row)
)
SELECT *, as_number(text) AS probability FROM weighed SEMI JOIN (FROM weighed WHERE text IS NOT NULL) USING (instance, slot);

CREATE OR REPLACE TEMP TABLE certain_pointer AS FROM pointer ANTI JOIN stated_candidate USING (source, row);
CREATE OR REPLACE TEMP TABLE pointer AS
SELECT * EXCLUDE (step, text, probability) REPLACE (true AS multiple) FROM stated_candidate WHERE value <> '-' OR multiple;
