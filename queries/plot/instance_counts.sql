-- How many instances each class has, not counting those of its subclasses.
-- Returns: (class, instances)
SELECT class, count(*) FROM instance WHERE naming <> 'plain' GROUP BY class;
