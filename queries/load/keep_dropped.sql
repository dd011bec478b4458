-- Turn into properties the findings and links of members that a new model lacks, in the classes that keep text.
-- Reads:   carried, link, keeping(class), and the model's tables
-- Writes:  carried, link, property
-- Returns: (class, name, label), each other finding of those classes whose label is gone
CREATE OR REPLACE TEMP TABLE keeper AS SELECT instance, class FROM member WHERE ancestor IN (SELECT class::VARCHAR FROM keeping);
CREATE OR REPLACE TEMP TABLE dropped AS
FROM (
    SELECT instance, class, name, string_agg(coalesce(measurement_text(measurement), label), '|') AS value
    FROM carried JOIN keeper USING (instance) ANTI JOIN attribute USING (class, name)
    GROUP BY ALL HAVING max(step) < 0 AND min(weight) = 1 AND max(weight) = 1
    UNION ALL
    SELECT link.instance, keeper.class, slot, min(id)
    FROM link JOIN keeper USING (instance) ANTI JOIN slot USING (class, slot) JOIN instance AS t ON t.instance = link.target
    WHERE NOT derived GROUP BY ALL HAVING count(*) = 1
);

INSERT INTO property SELECT instance, name, value FROM dropped ORDER BY ALL;
DELETE FROM carried USING dropped AS d WHERE d.instance = carried.instance AND d.name = carried.name;
DELETE FROM link USING dropped AS d WHERE d.instance = link.instance AND d.name = link.slot;

SELECT DISTINCT class, name, label
FROM carried JOIN keeper USING (instance) JOIN attribute USING (class, name) ANTI JOIN label USING (type, label);
