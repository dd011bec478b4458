-- Forget the past of instances that are removed. A slot that held one of them was unset instead.
-- Reads:   doomed(instance)
-- Writes:  dated_value, span, dated_arc, past_table, past_parameter, dirty
INSERT INTO dirty SELECT DISTINCT instance, false FROM span ANTI JOIN doomed USING (instance) WHERE target IN (FROM doomed);
DELETE FROM span WHERE instance IN (FROM doomed) OR target IN (FROM doomed);
DELETE FROM dated_value WHERE instance IN (FROM doomed);
UPDATE dated_value SET target = NULL WHERE target IN (FROM doomed);
DELETE FROM dated_arc WHERE instance IN (FROM doomed);
DELETE FROM past_table WHERE greatest(instance, ~instance) IN (FROM doomed);
DELETE FROM past_parameter WHERE instance IN (FROM doomed);
