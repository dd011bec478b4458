-- Add the inverse of each link known so far.
-- Reads:   known_link, old_link, instance, slot, member
-- Writes:  derived_link
INSERT INTO derived_link
SELECT l.target, s.slot, l.instance
FROM (FROM known_link UNION ALL SELECT * EXCLUDE (kept) FROM old_link WHERE kept) AS l
JOIN instance AS t ON t.instance = l.target
JOIN slot AS s ON s.class = t.class AND s.inverse = l.slot
SEMI JOIN member AS m ON m.instance = l.instance AND m.ancestor = s.target
EXCEPT
FROM derived_link;
