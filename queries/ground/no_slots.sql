-- What `reach.sql` and `fallback.sql` leave for a model without slot chains.
CREATE OR REPLACE TEMP TABLE reach (instance BIGINT, route VARCHAR, target BIGINT);
CREATE OR REPLACE TEMP TABLE fallback (instance BIGINT, attribute INTEGER, initial BOOLEAN, definition INTEGER);
