-- What the spellings of one id share: composed accents, and no decimal part on a whole number, as in 7.0 or 7,00.
CREATE OR REPLACE TEMP MACRO id_key(id) AS
    CASE WHEN suffix(id, '0') AND (contains(id, '.') OR contains(id, ','))
        THEN regexp_replace(nfc_normalize(id), '^(0|-?[1-9]\d*)[.,]0{1,2}$', '\1')
        ELSE nfc_normalize(id) END;
-- One column of a key of several, which `|` joins.
CREATE OR REPLACE TEMP MACRO key_part(cell) AS replace(replace(id_key(cell), '\', '\\'), '|', '\|');
