-- A plan as temporary tables. Terms are numbered through all buckets, and cells through the whole pool.

CREATE OR REPLACE TEMP TABLE bucket (round INTEGER, bucket INTEGER, next_round INTEGER);
-- What a bucket reads (`is_input`) or owes a belief (`source_round` is set): a start in the pool, and a pattern.
CREATE OR REPLACE TEMP TABLE operand (
    round INTEGER, is_input BOOLEAN, source_round INTEGER, start BIGINT, pattern INTEGER,
    bucket INTEGER, inputs INTEGER, first_term BIGINT, message BIGINT, message_cells BIGINT
);
-- A pattern's shift from the start, by term: the sum of a part for the outer axes and one for the inner.
CREATE OR REPLACE TEMP TABLE projection (round INTEGER, pattern INTEGER, is_outer BOOLEAN, term BIGINT, shift BIGINT);
-- The nonzero cells of tables and messages, under the round that reads them.
CREATE OR REPLACE TEMP TABLE log_value (round INTEGER, cell BIGINT, log_p DOUBLE);
CREATE OR REPLACE TEMP TABLE log_scale (bucket INTEGER, log_scale DOUBLE);
-- P(term | its cell of the message)
CREATE OR REPLACE TEMP TABLE conditional (round INTEGER, term BIGINT, cell BIGINT, p DOUBLE);
-- The posterior of each message's cells, under the round that sent it, and of the probes, under round -1.
CREATE OR REPLACE TEMP TABLE belief (round INTEGER, cell BIGINT, p DOUBLE);

-- Each operand of a round at each term of its bucket, with the cell that it has there.
CREATE OR REPLACE TEMP MACRO visits(wanted, forward) AS TABLE
SELECT o.*, first_term + high.term + low.term AS term, start + high.shift + low.shift AS cell
FROM (FROM operand WHERE round = wanted AND CASE WHEN forward THEN is_input ELSE source_round IS NOT NULL END) AS o
JOIN (FROM projection WHERE round = wanted AND is_outer) AS high USING (pattern)
JOIN (FROM projection WHERE round = wanted AND NOT is_outer) AS low USING (pattern);
