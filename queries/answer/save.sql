-- Replace the saved posteriors by this answer.
-- Params:  $given, the findings given to this query alone
DELETE FROM posterior;

INSERT INTO posterior
SELECT
    class, instance, attribute, nullif(step, -1), state, probability, exact,
    make_timestamp(epoch_us(now())), $given::VARCHAR[], false, margin
FROM answer ORDER BY rank, step, outcome;
