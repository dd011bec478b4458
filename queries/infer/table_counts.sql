-- How many different tables each definition has, where its instances have parameters of their own.
-- Returns: (definition, tables)
SELECT definition, count(*) AS tables FROM cpt GROUP BY definition HAVING count(*) > 1;
