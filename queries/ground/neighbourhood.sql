-- The instances whose components may change, with what placing them needs to know.
-- Reads:   affected, every_link, placement, class
-- Writes:  touched
-- Returns: (instance, class, first_variable, component, affected), with the class as in `sizes.sql`, and -1 for
--          what is not placed yet
INSERT INTO touched
SELECT DISTINCT component FROM placement
SEMI JOIN (SELECT instance FROM affected UNION ALL SELECT target FROM every_link SEMI JOIN affected USING (instance))
    USING (instance);

WITH nearby AS (
    SELECT instance, coalesce(new.class, old.class) AS class, first_variable, component, new.class IS NOT NULL AS affected
    FROM affected AS new FULL JOIN (FROM placement SEMI JOIN touched USING (component)) AS old USING (instance)
)
SELECT
    instance, number AS class, coalesce(first_variable, -1) AS first_variable, coalesce(component, -1) AS component, affected
FROM nearby JOIN (SELECT class, row_number() OVER (ORDER BY class) - 1 AS number FROM class) USING (class);
