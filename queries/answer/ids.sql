-- The ids of the instances in `wanted(instance)`, and whether each stands for part of a flat network.
SELECT id, naming IN ('plain', 'lifted', 'atom') AS flat FROM instance SEMI JOIN wanted USING (instance) ORDER BY instance;
