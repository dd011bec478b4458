-- Every instance, with where its variables start.
-- Params:  $classes, the names of all classes
-- Returns: (instance, class, first_variable), in order; the class is its place in $classes, from 0
SELECT instance, list_position($classes, class) - 1 AS class, first_variable FROM placement ORDER BY instance;
