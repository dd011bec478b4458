-- Add to an answer the marginals of inner variables, P(x) = Σ_b P(b) · P(x | b).
-- Reads:   belief(instance, rank, signature, total, b0, b1, ...), conditional(signature, rank, outcome, c0, c1, ...)
-- Fields:  the terms of the sum; the step of a static variable; the margin, if the answer has any; and which
--          states are listed
INSERT INTO answer_cell
SELECT belief.rank + conditional.rank, {step}, instance, outcome, ({terms}) / total AS probability{margin}
FROM belief JOIN conditional USING (signature) WHERE {listed};
