-- Take back the dated values of `named(item, instance, name, first, last)`, each between two steps.
-- Writes:  dated_value, revisited
-- Returns: (item), for each that has none
CREATE OR REPLACE TEMP TABLE taken_back AS
SELECT item, instance, name, step FROM dated_value JOIN named USING (instance, name) WHERE step BETWEEN first AND last;
DELETE FROM dated_value AS old USING taken_back AS gone WHERE gone.instance = old.instance AND gone.name = old.name AND gone.step = old.step;
INSERT INTO revisited SELECT DISTINCT instance, name FROM taken_back;
SELECT item FROM named ANTI JOIN taken_back USING (item) ORDER BY item;
