-- The instances that names stand for.
-- Reads:   named(name, class, id), where class is '' for an instance of a system; member
-- Returns: (name, instance)
SELECT name, instance
FROM named JOIN member ON member.id = named.id
    AND ancestor = CASE WHEN named.class = '' AND naming IN ('system', 'lifted') THEN member.class ELSE named.class END;
