-- The instances that use each of the tables `wanted(cpt)`, in the components of `scope(component)`.
-- Returns: (cpt, count, names), with the names of the first two
SELECT wanted.cpt, count(*), arg_min(instance_name(naming, class, id), instance, 2)
FROM (SELECT instance, unnest(list_distinct([cpt, first_cpt])) AS cpt FROM variable SEMI JOIN scope USING (component))
JOIN wanted USING (cpt) JOIN instance USING (instance) GROUP BY wanted.cpt;
