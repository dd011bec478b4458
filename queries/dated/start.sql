-- Temporary tables for what one write does to slots and parameters over time.

-- The latest value of each slot that no rule fills, and of each property.
CREATE OR REPLACE TEMP VIEW stated_value AS
SELECT instance, slot AS name, target, NULL::VARCHAR AS value FROM link WHERE NOT derived
UNION ALL
SELECT instance, name, NULL, value FROM property;
-- What rows say of them. Step -1 is for a row without a time, and a row with neither a target nor a value unsets.
CREATE OR REPLACE TEMP TABLE said (
    source INTEGER, row BIGINT, instance BIGINT, name VARCHAR, step INTEGER, target BIGINT, value VARCHAR
);
-- The slots and parameters whose spans are to be worked out again.
CREATE OR REPLACE TEMP TABLE revisited (instance BIGINT, name VARCHAR);
-- Those that a row without a time changes, in an instance that was stored before.
CREATE OR REPLACE TEMP TABLE rewritten (instance BIGINT, name VARCHAR, target BIGINT);
DELETE FROM changed_from;
