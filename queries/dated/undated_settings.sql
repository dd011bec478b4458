-- Do as `undated_links.sql` for parameters.
-- Reads:   setting, property, dated_value
-- Writes:  said, setting
INSERT INTO setting BY NAME  -- what a system clears
SELECT DISTINCT instance, name FROM located JOIN source USING (source) JOIN parameter USING (class)
ANTI JOIN setting USING (instance, name) WHERE declares AND naming <> 'table';

INSERT INTO said
SELECT first[1], first[2], instance, name, -1, NULL, value
FROM setting JOIN instance USING (instance) SEMI JOIN parameter USING (class, name);

UPDATE setting SET value = (SELECT value FROM property WHERE instance = setting.instance AND name = setting.name)
WHERE EXISTS (FROM dated_value WHERE instance = setting.instance AND name = setting.name);
