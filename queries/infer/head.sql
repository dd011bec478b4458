-- What every query needs to know first.
-- Returns: one row: the digest of the catalog, the clock, whether there are conflicts, shared tables and patterns,
--          the number of instances, whether any changes over time, and whether there are actions
FROM (SELECT model_digest || coalesce(rules_revision, 0), start, step FROM prmkb)
POSITIONAL JOIN (SELECT count(*) > 0 FROM conflict)
POSITIONAL JOIN (SELECT count(*) > 0 FROM cached_factor)
POSITIONAL JOIN (SELECT count(*) > 0 FROM pattern)
POSITIONAL JOIN (SELECT count(*) FROM instance)
POSITIONAL JOIN (SELECT count(*) > 0 FROM span)
POSITIONAL JOIN (SELECT count(*) > 0 FROM action);
