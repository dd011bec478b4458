-- Give each case the reply to its distinct case. Only these columns are sorted: the input's own stay where they are.
-- Reads:   coded_case, distinct_case, reply(distinct_case, fault, ...), faults(fault, message)
-- Writes:  case_reply(..., error), in the order of `cases`
CREATE OR REPLACE TEMP TABLE case_reply AS
SELECT reply.* EXCLUDE (distinct_case, fault), message::VARCHAR AS error
FROM coded_case NATURAL JOIN distinct_case JOIN reply USING (distinct_case) LEFT JOIN faults USING (fault)
ORDER BY row;

DROP TABLE reply;
