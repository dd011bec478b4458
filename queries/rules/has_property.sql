-- A row if some instance of the class $cls has the property $name.
SELECT 1 FROM property JOIN member USING (instance) WHERE name = $name AND ancestor = $cls LIMIT 1;
