-- What a write has changed so far, for grounding and for dropping what is stale.

-- Instances that are new, or whose links or parameters differ. Those that `moved` have new variables.
CREATE OR REPLACE TEMP TABLE dirty (instance BIGINT, moved BOOLEAN);
-- Components that gain or lose an instance, or have a dirty one.
CREATE OR REPLACE TEMP TABLE touched (component BIGINT);
-- Instances of which rules could read something else: both ends of a changed link, and removed ones too.
CREATE OR REPLACE TEMP TABLE revised (instance BIGINT);
-- Those on which Datalog rules run again.
CREATE OR REPLACE TEMP TABLE rule_scope (instance BIGINT);
