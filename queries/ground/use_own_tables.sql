-- Give variables their instances' own CPTs.
-- Reads:   own(instance, definition, cpt), where an era may stand in place of an instance
UPDATE variable SET cpt = own.cpt FROM own WHERE own.instance = variable.instance AND own.definition = variable.cpt;
UPDATE variable SET first_cpt = own.cpt FROM own WHERE own.instance = variable.instance AND own.definition = first_cpt;
UPDATE past_table SET cpt = own.cpt FROM own WHERE own.instance = era AND own.definition = past_table.cpt;
