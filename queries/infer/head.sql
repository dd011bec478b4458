-- What every query needs to know first.
-- Returns: one row: the digest of the catalog, the start and the step of the clock, and the other fields of `Head`

-- name: head
FROM (SELECT model_digest || coalesce(rules_revision, 0) AS digest, start, step FROM prmkb)
POSITIONAL JOIN (SELECT count(*) > 0 AS has_conflicts FROM conflict)
POSITIONAL JOIN (SELECT count(*) > 0 AS has_shared_tables FROM cached_factor)
POSITIONAL JOIN (SELECT count(*) FILTER (pattern > 0) > 0 AS has_matches, count(*) > 0 AS is_mined FROM pattern)
POSITIONAL JOIN (SELECT count(*) AS instances FROM instance)
POSITIONAL JOIN (SELECT count(*) > 0 AS has_past FROM span)
POSITIONAL JOIN (SELECT count(*) > 0 AS has_actions FROM action);
