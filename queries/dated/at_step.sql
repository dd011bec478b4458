-- Let `link` and `property` show step $step, until `present.sql` runs. Temporary tables hide those of the file.
CREATE TEMP TABLE link_then AS
SELECT instance, slot, target, derived FROM timed_link WHERE $step BETWEEN first_step AND last_step;
CREATE TEMP TABLE property_then AS
SELECT instance, name, value FROM property ANTI JOIN span USING (instance, name)
UNION ALL
SELECT instance, name, value FROM span WHERE target IS NULL AND $step BETWEEN first_step AND last_step;
ALTER TABLE link_then RENAME TO link;
ALTER TABLE property_then RENAME TO property;
