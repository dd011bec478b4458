-- What a write has changed so far, for grounding and for dropping what is stale.

-- Instances that are new, or whose links or parameters differ. Those that `moved` have new variables.
CREATE OR REPLACE TEMP TABLE dirty (instance BIGINT, moved BOOLEAN);
-- Components that gain or lose an instance, or have a dirty one.
CREATE OR REPLACE TEMP TABLE touched (component BIGINT);
