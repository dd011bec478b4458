-- Remove instances with their links, properties, learned tables and variables. Their findings are gone already.
-- Reads:   doomed(instance)
-- Writes:  dirty, revised, touched, and every table of instances
-- Returns: (instances, links, properties), the numbers removed
CREATE OR REPLACE TEMP TABLE cut_link AS
FROM link WHERE instance IN (FROM doomed) OR target IN (FROM doomed);
CREATE OR REPLACE TEMP TABLE removal AS
SELECT (SELECT count(*) FROM doomed) AS instances, (SELECT count(*) FROM cut_link) AS links,
    (SELECT count(*) FROM property SEMI JOIN doomed USING (instance)) AS properties;

INSERT INTO dirty SELECT DISTINCT instance, false FROM cut_link ANTI JOIN doomed USING (instance);
INSERT INTO revised FROM doomed UNION ALL SELECT target FROM cut_link;
INSERT INTO touched SELECT DISTINCT component FROM placement SEMI JOIN doomed USING (instance);

DELETE FROM arc WHERE child IN (SELECT variable FROM variable SEMI JOIN doomed USING (instance));
DELETE FROM variable WHERE instance IN (FROM doomed);
DELETE FROM placement WHERE instance IN (FROM doomed);
DELETE FROM link WHERE instance IN (FROM doomed) OR target IN (FROM doomed);
DELETE FROM property WHERE instance IN (FROM doomed);
DELETE FROM learned WHERE instance IN (FROM doomed);
DELETE FROM instance WHERE instance IN (FROM doomed);

FROM removal;
