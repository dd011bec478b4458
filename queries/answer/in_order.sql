-- The rows of `table.sql` for a large answer, without a sort of its cells. The runs are sorted and then opened.
-- A join would lose that order, so the labels come from lists.
-- Reads:   answer_run, answer_owner, and the lists of `labels.sql`
-- Fields:  the columns; the type of the labels (an ENUM goes to Parquet much faster); and those of `view.sql`
WITH run AS (FROM answer_run JOIN answer_owner USING (instance) ORDER BY rank, step, outcome),
cell AS (
    SELECT
        id, step, unnest(range(outcome + 1, outcome + 1 + len(probabilities))) AS place,
        unnest(probabilities) AS probability, unnest(margins) AS margin
    FROM run
),
labelled AS (
    SELECT
        (getvariable('answer_classes')::{label}[])[place] AS class, id AS instance,
        (getvariable('answer_attributes')::{label}[])[place] AS attribute, {time} AS time,
        (getvariable('answer_states')::{label}[])[place] AS state, probability, {exact} AS exact, coalesce(margin, 0) AS margin
    FROM cell WHERE {listed}
)
SELECT {columns} FROM labelled
