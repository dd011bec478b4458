-- Params:  $patterns, a list of records as `Pattern` has them
INSERT INTO pattern
SELECT pattern, classes, edges, boundary, saved_operations / matches FROM (SELECT unnest($patterns, recursive := true));
