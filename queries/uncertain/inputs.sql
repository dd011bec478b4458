-- Each variable that an option may read, once for each path to it.
-- Reads:   option, read_chain, path, placement, attribute, conversion
-- Returns: (option, chain, path, parent, conversion, owner, is_static), in order; the last two are the parent's
SELECT option, chain, path, first_variable + position AS parent, coalesce(conversion, -1) AS conversion, target AS owner, static AS is_static
FROM option JOIN read_chain AS c USING (definition) JOIN path USING (instance, route)
JOIN placement ON placement.instance = target JOIN attribute AS read ON read.class = placement.class AND read.name = c.name
LEFT JOIN conversion ON conversion.type = read.type AND ancestor = c.type
ORDER BY option, chain, path;
