-- Take out the attributes and definitions that uncertain links have added after the model's. All is grounded afresh next.
CREATE OR REPLACE TEMP TABLE old_definition AS
SELECT definition FROM definition JOIN attribute USING (attribute) WHERE role = 'auxiliary';
DELETE FROM entry WHERE cpt IN (SELECT cpt FROM cpt SEMI JOIN old_definition USING (definition));
DELETE FROM cpt WHERE definition IN (FROM old_definition);
DELETE FROM chain WHERE definition IN (FROM old_definition);
DELETE FROM definition WHERE definition IN (FROM old_definition);
DELETE FROM attribute WHERE role IN ('auxiliary', 'link');
DELETE FROM label WHERE type LIKE 'link/%';
DELETE FROM link_variable;
DELETE FROM guarded_link;
UPDATE prmkb SET rules_revision = (random() * 1e18)::BIGINT;
