-- The tables of a knowledge base. Users read the views of views.sql; these may change with the format.
-- No keys are declared: they make a large load many times slower, and a query can name the faulty rows.

CREATE TABLE prmkb (
    format_version INTEGER NOT NULL,
    model_digest VARCHAR,  -- tells a changed model from the same one loaded again
    plain_class VARCHAR,   -- answers as a plain network while there are no instances
    start BIGINT,          -- when step 0 begins, in seconds from 1970 in UTC, if steps have dates
    step BIGINT,           -- the length of a step in seconds
    spacing INTEGER,       -- the number of steps between checkpoints
    revision BIGINT,           -- a random number, new with every write
    structure_revision BIGINT, -- likewise, but for the writes that change only findings
    rules_revision BIGINT      -- new whenever `gate` changes, or which attributes are derived
);

-- The model. Every class lists all its members, inherited ones included.

CREATE TABLE value_type (type VARCHAR, kind VARCHAR, parent VARCHAR);
CREATE TABLE label (
    type VARCHAR, state INTEGER, label VARCHAR,
    parent_state INTEGER,    -- of a subtype
    low DOUBLE, high DOUBLE  -- of an interval or a bin; an end that two share is in the higher
);
-- What a network editor shows in place of the name of an attribute or a lifted variable, and of a label.
CREATE TABLE display_name (name VARCHAR, shown VARCHAR);
CREATE TABLE display_label (type VARCHAR, state INTEGER, shown VARCHAR);
-- Each pair of a type and an ancestor as which it can be read.
CREATE TABLE conversion (conversion INTEGER, type VARCHAR, ancestor VARCHAR);
CREATE TABLE class (
    class VARCHAR, interface BOOLEAN, parent VARCHAR,
    family VARCHAR  -- its topmost superclass, within which ids are unique
);
-- Each class with itself, its superclasses and its interfaces.
CREATE TABLE lineage (class VARCHAR, ancestor VARCHAR);
-- An undirected factor is a hidden attribute with a single state, whose table holds the weights.
CREATE TABLE attribute (
    attribute INTEGER, class VARCHAR, name VARCHAR, type VARCHAR,
    position INTEGER,  -- within the class
    role VARCHAR,      -- 'directed'; 'free' if only factors weigh it; 'derived' by rules; 'decision';
                       -- 'factor', also of a utility; and after the model's, 'auxiliary' and 'link' for uncertain links
    static BOOLEAN,    -- true of all in a model without time
    declarer VARCHAR   -- the class from which it is inherited, or its own
);
CREATE TABLE slot (class VARCHAR, slot VARCHAR, target VARCHAR, multiple BOOLEAN, inverse VARCHAR);
CREATE TABLE parameter (class VARCHAR, name VARCHAR, kind VARCHAR, default_value DOUBLE);
-- The parameters that are aggregates. `route` has the slots, joined by dots. If there is a cut-off, a row counts
-- if its number `dated` is less than the owner's number `until`.
CREATE TABLE number_aggregate (
    class VARCHAR, name VARCHAR, function VARCHAR, route VARCHAR, source VARCHAR, label VARCHAR, dated VARCHAR, until VARCHAR
);
-- The parameters that formulas read through slots, as 'pump.wear'. The default applies if a slot is unset.
CREATE TABLE linked_parameter (class VARCHAR, name VARCHAR, default_value DOUBLE);
-- An attribute's tables, of which the first that can be grounded applies, or its aggregate.
CREATE TABLE definition (
    definition INTEGER, attribute INTEGER,
    initial BOOLEAN,  -- whether it is for an instance's first step
    rank INTEGER,
    function VARCHAR, state INTEGER,  -- of an aggregate, and the input state that it looks for
    digest VARCHAR                    -- of its types, parents and table as written
);
-- A definition's parents: follow `route`, which is slot names joined by dots, and read `name` as a `type`.
CREATE TABLE chain (
    chain INTEGER, definition INTEGER, position INTEGER, route VARCHAR, name VARCHAR, type VARCHAR,
    previous BOOLEAN  -- whether it is read at the step before
);
-- Every cell of each table that depends on a parameter, in postfix form.
CREATE TABLE formula (definition INTEGER, cell INTEGER, formula VARCHAR);
-- The tables that are written `{ ? }`. Until they are learned, their entries are a placeholder.
CREATE TABLE unknown_table (definition INTEGER);
-- The tables that are learned for each instance at the end of `route`, which is empty for `per instance`.
CREATE TABLE per_table (definition INTEGER, route VARCHAR);
-- A numeric attribute. Its table is the identity: it copies the joint state of the parents, which is a row of the density.
CREATE TABLE density (definition INTEGER, family VARCHAR, numbers VARCHAR);  -- its inputs that are numbers, a line for each
-- The numbers of the rows as they are written, row-major. Once learned, each is in `learned` under the cell -1 - cell.
CREATE TABLE density_cell (definition INTEGER, cell INTEGER, density_row INTEGER, term VARCHAR, value DOUBLE);

-- A definition at one set of parameter values, or as learned for one instance. The class's own table has the number
-- of the definition.
CREATE TABLE cpt (cpt INTEGER, definition INTEGER, cells INTEGER);
CREATE TABLE cpt_parameter (cpt INTEGER, name VARCHAR, value DOUBLE);
CREATE TABLE cpt_instance (cpt INTEGER, instance BIGINT);
-- Cells are row-major over the parents and then the attribute's own state. A noisy table has a row for each
-- state of each parent in turn, and one for the leak.
CREATE TABLE entry (cpt INTEGER, cell INTEGER, probability DOUBLE);
-- Fitted tables. Each is copied into `entry` for as long as the model has a definition of that digest.
CREATE TABLE learned (
    class VARCHAR, name VARCHAR, digest VARCHAR, cell INTEGER, probability DOUBLE,
    instance BIGINT,  -- whose version of a `per` table it is; NULL for the class's
    count DOUBLE,     -- how often the data met the cell, if that is known
    written DOUBLE    -- the number that it replaced in the class's table, if that is known
);

-- The `logistic` and `ordinal` attributes. Their inputs and their written effects are JSON; the latter are NULL for `?`.
CREATE TABLE additive (attribute INTEGER, link VARCHAR, inputs VARCHAR, effects VARCHAR);
-- Fitted effects. They apply for as long as `learned` has the attribute's first table, which has this digest.
CREATE TABLE learned_effects (class VARCHAR, name VARCHAR, digest VARCHAR, effects VARCHAR);
-- The CPTs that those attributes have for each set of fixed inputs, each with one of the instances or past eras that use it.
CREATE TABLE cpt_example (cpt INTEGER, instance BIGINT);

-- What `fit --structure` has made of an attribute, and the tables that were written for it, both as JSON.
CREATE TABLE learned_family (class VARCHAR, attribute VARCHAR, written VARCHAR, learned VARCHAR);
-- The options of the latest `fit` and of the latest search, and what data they had, as JSON.
-- `evaluate` learns again with them.
CREATE TABLE fit_option (name VARCHAR, value VARCHAR);
-- How the user's tables are read, such as the key of a class. Values are JSON.
CREATE TABLE convention (subject VARCHAR, name VARCHAR, value VARCHAR);

-- The users' data. An instance keeps its number for life.

CREATE TABLE instance (
    instance BIGINT, class VARCHAR, id VARCHAR,
    naming VARCHAR  -- 'table' for Server[7].state, 'system' for p1.state, 'plain' or 'lifted' for lung, 'atom' for wet(front)
);
CREATE TABLE link (
    instance BIGINT, slot VARCHAR, target BIGINT,
    derived BOOLEAN  -- whether it comes from a rule or an inverse
);
CREATE TABLE property (instance BIGINT, name VARCHAR, value VARCHAR);
-- Each dated row's word on a slot or a parameter, and under step -1 that of a row without a time. A row with neither a
-- target nor a value unsets. Of several in one step the latest is kept, with its `seconds` into the step. `link` and `property` have the latest value.
CREATE TABLE dated_value (instance BIGINT, name VARCHAR, step INTEGER, target BIGINT, value VARCHAR, seconds DOUBLE);
-- The steps at which a link or a parameter's value holds, unless that is all. The last is 2^30 if it holds for good.
CREATE TABLE span (
    instance BIGINT, name VARCHAR, target BIGINT, value VARCHAR, first_step INTEGER, last_step INTEGER,
    origin VARCHAR  -- 'table', 'rule' or 'inverse'
);
-- The links that are uncertain. `link` has them too, but of a single slot only the likeliest.
CREATE TABLE candidate (instance BIGINT, slot VARCHAR, target BIGINT, probability DOUBLE);
CREATE TABLE rule (class VARCHAR, slot VARCHAR, statement VARCHAR, origin VARCHAR);
-- The text of each file of Datalog rules, under the file's name.
CREATE TABLE rule_file (name VARCHAR, text VARCHAR);
-- The predicates of those rules, each with whether all its possible atoms are stored as instances.
CREATE TABLE predicate (name VARCHAR, arity INTEGER, whole BOOLEAN);
-- The classes that hold those atoms, or the rows of a rule's `choice`. They follow the classes of the model.
CREATE TABLE atom_class (class VARCHAR, choice VARCHAR);
-- The atoms that the rules query, with no state, or give as evidence. The position is that of the clause.
CREATE TABLE atom_request (position INTEGER, id VARCHAR, state BOOLEAN);
-- The user's tables that rules read, and their rows.
CREATE TABLE fact_table (name VARCHAR, columns VARCHAR[]);
CREATE TABLE fact (name VARCHAR, cells VARCHAR[]);
-- One row for each state that a finding leaves possible, with its likelihood. This table has the findings on
-- static variables, under step -1. The others are in the tables of partition.sql.
CREATE TABLE finding (
    step INTEGER, variable BIGINT, state INTEGER, weight DOUBLE,
    measurement DOUBLE  -- the number that was given, if it was one
);
-- Every reading of a variable at a step, where any of them is later than the step's beginning. The latest is the finding.
CREATE TABLE reading (
    step INTEGER, variable BIGINT, state INTEGER, weight DOUBLE, measurement DOUBLE,
    seconds DOUBLE  -- after the beginning of the step
);
-- The actions that were taken, in the same form. Of several on one variable at one step, the latest counts.
CREATE TABLE action (step INTEGER, variable BIGINT, state INTEGER, weight DOUBLE, measurement DOUBLE, seconds DOUBLE);
CREATE TABLE part (part INTEGER, first_step INTEGER, last_step INTEGER);

-- The ground network, or one step of it, derived from all of the above and stored by connected component.

-- The values of the parameters that are aggregates, and of those that are dates, in days since 1970. A blank has no row.
CREATE TABLE computed (instance BIGINT, name VARCHAR, value DOUBLE);
-- A ground variable's number is its instance's first_variable plus its attribute's position.
CREATE TABLE placement (instance BIGINT, class VARCHAR, first_variable BIGINT, component BIGINT);
CREATE TABLE variable (
    variable BIGINT, component BIGINT, instance BIGINT, attribute INTEGER, cpt INTEGER,
    first_cpt INTEGER,  -- for the instance's first step
    population BIGINT   -- set where the instance is one of many alike that nothing reads, not even later
);
-- The kinds of gate that ground rules need. A gate is a variable too. Its cpt is 2^30 plus its kind, and its instance
-- the complement of one whose attribute it serves. Its attribute and its chains are numbered after the model's.
CREATE TABLE gate (gate INTEGER, function VARCHAR, state INTEGER, input_type VARCHAR);
-- The instances that gates join into one component.
CREATE TABLE tie (instance BIGINT, target BIGINT);
CREATE TABLE arc (
    component BIGINT, child BIGINT, chain INTEGER, parent BIGINT,
    conversion INTEGER  -- -1 where the parent is read at its own type
);
-- Each uncertain link, inverses included, is there if a variable of its `owner` is in a `state`. Tables read that
-- variable as a `type`. The row without a target is for a single slot being unset.
CREATE TABLE guarded_link (
    instance BIGINT, slot VARCHAR, target BIGINT, derived BOOLEAN, probability DOUBLE,
    owner BIGINT, ordinal INTEGER, state INTEGER, type VARCHAR
);
-- Those variables. They, and the auxiliary ones through which others read them, are numbered apart from their instances'.
CREATE TABLE link_variable (variable BIGINT, instance BIGINT, ordinal INTEGER, slot VARCHAR, name VARCHAR, attribute INTEGER);
-- `arc` and `variable` have the arcs and tables of the last steps. Here are the spans of the arcs that are not there at all steps.
CREATE TABLE dated_arc (
    instance BIGINT, child BIGINT, chain INTEGER, parent BIGINT, conversion INTEGER, first_step INTEGER, last_step INTEGER,
    remembered BOOLEAN  -- whether it takes its parent to a later step
);
-- The tables of earlier steps, where they may differ. An era is a span of one instance, with a negative number.
CREATE TABLE past_table (
    instance BIGINT, variable BIGINT, initial BOOLEAN, first_step INTEGER, last_step INTEGER,
    era BIGINT, definition INTEGER,
    owner BIGINT,  -- whose version of a `per` table applies
    cpt INTEGER
);
-- The parameters that formulas read in those eras.
CREATE TABLE past_parameter (instance BIGINT, era BIGINT, name VARCHAR, value DOUBLE);

-- What is kept from earlier work. A write drops the rows that it makes stale.

-- Components whose evidence is impossible or, if not `checked`, too wide to tell.
CREATE TABLE conflict (component BIGINT, checked BOOLEAN);
CREATE TABLE posterior (
    class VARCHAR, instance VARCHAR, attribute VARCHAR, step INTEGER, state VARCHAR, probability DOUBLE,
    exact BOOLEAN, saved_at TIMESTAMP, given VARCHAR[], stale BOOLEAN, margin DOUBLE
);
-- The number 0, which has no matches, says that `mine` found no pattern.
CREATE TABLE pattern (
    pattern INTEGER, classes VARCHAR[], edges VARCHAR[], boundary VARCHAR[], saving DOUBLE  -- per match
);
CREATE TABLE match (
    match BIGINT, pattern INTEGER, position INTEGER, instance BIGINT,
    digest UBIGINT  -- of the instance's tables, and of the arcs into and out of it
);
-- A shared table, under a SHA-256 digest of all that it was computed from. So it is never wrong, at worst unused.
CREATE TABLE cached_factor (
    key VARCHAR, class VARCHAR, pattern INTEGER,
    kind VARCHAR,        -- 'boundary' for the factor left there, 'conditional' for P(inner | boundary);
                         -- 'product' for both, with all signatures of a shape
    sources UBIGINT[],   -- the digests of the tables of its class or pattern
    log_values DOUBLE[]
);

-- These three are written again, as unions, whenever a partition is added.
CREATE VIEW all_finding AS FROM finding;
CREATE VIEW all_message AS
SELECT 0 AS step, 0.0::DOUBLE AS tame, 0::BIGINT AS component, 0::BIGINT AS factor, 0::BIGINT AS variable,
    0::BIGINT AS shape, 0.0::DOUBLE AS log_scale
WHERE false;
CREATE VIEW all_shape AS
SELECT 0 AS step, 0.0::DOUBLE AS tame, 0::BIGINT AS shape, 0 AS cell, 0.0::DOUBLE AS log_p WHERE false;
