-- The highest number that is an id in the family of the class $cls, or 0.
SELECT coalesce(max(try_cast(id AS BIGINT)), 0)
FROM instance JOIN class USING (class) WHERE family = (SELECT family FROM class WHERE class = $cls);
