-- The labels of all outcomes as lists, for `in_order.sql`.
SET VARIABLE answer_classes = (SELECT list(class ORDER BY outcome) FROM answer_outcome);
SET VARIABLE answer_attributes = (SELECT list(attribute ORDER BY outcome) FROM answer_outcome);
SET VARIABLE answer_states = (SELECT list(state ORDER BY outcome) FROM answer_outcome);
