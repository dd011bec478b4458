-- Returns: (patterns, matches, coverage, cached factors)
SELECT
    (SELECT count(*) FROM pattern WHERE pattern > 0), (SELECT count(DISTINCT match) FROM match),
    (
        SELECT coalesce(avg((instance IN (SELECT instance FROM match))::INTEGER), 0)
        FROM variable SEMI JOIN (FROM attribute WHERE role <> 'factor') USING (attribute)
    ),
    (SELECT count(*) FROM cached_factor WHERE kind <> 'product');
