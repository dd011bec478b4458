-- Give the variable of each uncertain link a table with the probabilities of its candidates. Equal ones share it.
-- Reads:   guarded_link, link_variable
-- Writes:  cpt, entry, variable
CREATE OR REPLACE TEMP TABLE prior AS
SELECT variable, cpt AS definition, CASE type WHEN 'boolean' THEN [1 - probs[1], probs[1]] ELSE probs END AS probs
FROM (
    SELECT instance, ordinal, type, list_transform(list_sort(list((state, probability))), lambda each: each[2]) AS probs
    FROM guarded_link WHERE NOT derived GROUP BY ALL
)
JOIN link_variable USING (instance, ordinal) JOIN variable USING (variable);

CREATE OR REPLACE TEMP TABLE prior_table AS
SELECT *, (SELECT max(cpt) FROM cpt) + row_number() OVER (ORDER BY first) AS cpt
FROM (SELECT definition, probs, min(variable) AS first FROM prior GROUP BY ALL);
INSERT INTO cpt SELECT cpt, definition, len(probs) FROM prior_table ORDER BY cpt;
INSERT INTO entry SELECT cpt, generate_subscripts(probs, 1) - 1, unnest(probs) FROM prior_table ORDER BY 1, 2;
UPDATE variable SET cpt = own.cpt, first_cpt = own.cpt
FROM (FROM prior JOIN prior_table USING (definition, probs)) AS own WHERE own.variable = variable.variable;
DROP TABLE prior;
DROP TABLE prior_table;
