-- The boundary graph (Definition 6): an edge from each instance to each that it reads, labelled with both classes
-- and the slot chains read. A star has exponentially many subgraphs, so an edge is left out if either end has many
-- of its label, and so is a label that occurs once.
-- Reads:   reading(reader, reader_class, read, read_class, chain)
-- Writes:  edge(tail, tail_class, label, head, head_class); label 2k is an edge as read from its reader, 2k + 1 the same reversed
-- Params:  $most_alike
CREATE OR REPLACE TEMP TABLE edge AS
WITH labelled AS (
    SELECT reader, reader_class, read, read_class, hash(hash(reader_class, read_class), sum(hash(chain))) AS name
    FROM (SELECT DISTINCT * FROM reading) GROUP BY reader, reader_class, read, read_class
),
modest AS MATERIALIZED (
    FROM labelled
    ANTI JOIN (SELECT reader, name FROM labelled GROUP BY ALL HAVING count(*) > $most_alike) USING (reader, name)
    ANTI JOIN (SELECT read, name FROM labelled GROUP BY ALL HAVING count(*) > $most_alike) USING (read, name)
),
numbered AS MATERIALIZED (
    FROM modest
    JOIN (SELECT name, 2 * row_number() OVER (ORDER BY name) AS label FROM modest GROUP BY name HAVING count(*) > 1) USING (name)
)
SELECT reader AS tail, reader_class AS tail_class, label, read AS head, read_class AS head_class FROM numbered
UNION ALL
SELECT read, read_class, label + 1, reader, reader_class FROM numbered;
