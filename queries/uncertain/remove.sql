-- Drop the candidates of instances that are removed, and those that name one. A slot that lacks its likeliest gets the next.
-- Reads:   doomed(instance)
-- Writes:  candidate, link
DELETE FROM candidate WHERE instance IN (FROM doomed) OR target IN (FROM doomed);
INSERT INTO link BY NAME
SELECT instance, slot, arg_max(target, (probability, -target)) AS target, false AS derived
FROM candidate ANTI JOIN (FROM link WHERE target NOT IN (FROM doomed)) USING (instance, slot) GROUP BY instance, slot;
