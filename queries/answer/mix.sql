-- Add to an answer the marginals of inner variables, P(x) = Σ_b P(b) · P(x | b).
-- Reads:   belief(instance, rank, signature, total, b0, b1, ...),
--          conditional(signature, rank, attribute, outcome, length, c0_0, c0_1, ...), where cb_k is P(the run's kth outcome | b)
-- Fields:  a sum for each place in a run, and the step of a static variable
INSERT INTO answer_run
SELECT belief.rank + conditional.rank, {step}, instance, attribute, outcome, [
    {sums}
][:length], NULL
FROM belief JOIN conditional USING (signature);
