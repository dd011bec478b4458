-- Which instance reads which, from the stored arcs of some components. `boundary_graph.sql` makes edges of these.
-- Fields:  scope, a condition on `component`
-- Returns: (reader, reader_attribute, read, read_attribute, chain)
WITH ours AS MATERIALIZED (SELECT variable, instance, attribute FROM variable WHERE {scope})
SELECT
    reader.instance AS reader, reader.attribute AS reader_attribute, read.instance AS read,
    read.attribute AS read_attribute, chain
FROM (FROM arc ANTI JOIN (FROM chain WHERE route = '') USING (chain) WHERE {scope})
JOIN ours AS reader ON reader.variable = child
JOIN ours AS read ON read.variable = parent
WHERE reader.instance <> read.instance;
