-- Collect the parameters and properties that cells set or clear, and find those given two values.
-- Reads:   cell, moment
-- Writes:  setting, one row per instance and name
-- Returns: (source, row, message, hint, other source, other row), one row per fault
CREATE OR REPLACE TEMP TABLE setting AS
SELECT
    instance, name, min(text) AS value, min(coalesce(text, '')) <> max(coalesce(text, '')) AS disputed,
    min((source, row)) AS first, max((source, row)) AS last
FROM (
    SELECT *, CASE role WHEN 'property' THEN value WHEN 'life' THEN life::VARCHAR ELSE number_text(number) END AS text
    FROM (
        -- Apart from number_text, which would repeat this long macro for each use of its argument.
        SELECT cell.*, moment.step AS life, CASE WHEN role NOT IN ('property', 'life') THEN as_number(value) END AS number
        FROM cell LEFT JOIN moment ON moment.source = cell.source AND moment.time = value
        WHERE CASE WHEN cell.step >= 0 THEN role IN ('property', 'life') AND value IS NOT NULL  -- the rest is in `dated/cells.sql`
            ELSE role IN ('property', 'life', 'int', 'real')
                OR (role = 'foreign' AND instance IN (SELECT instance FROM dirty WHERE moved))  -- an empty cell, which clears
            END
    )
)
GROUP BY instance, name;

SELECT
    last[1], last[2], format('{} is given two values', name),
    'keep one of them; only attributes, and with a time column slots and parameters, can differ from row to row.', first[1], first[2]
FROM setting WHERE disputed
ORDER BY 1, 2
LIMIT most_faults();
