-- The classes, attributes and states that an answer can name, each once.
SELECT DISTINCT unnest([class, attribute, state]) AS label FROM answer_outcome ORDER BY label
