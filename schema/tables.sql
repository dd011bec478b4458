-- The tables of a knowledge base. Users read the views of views.sql; these may change with the format.
-- No keys are declared: they make a large load many times slower, and a query can name the faulty rows.

CREATE TABLE prmkb (
    format_version INTEGER NOT NULL,
    model_digest VARCHAR,  -- tells a changed model from the same one loaded again
    plain_class VARCHAR    -- answers as a plain network while there are no instances
);

-- The model. Every class lists all its members, inherited ones included.

CREATE TABLE value_type (type VARCHAR, kind VARCHAR, parent VARCHAR);
CREATE TABLE label (
    type VARCHAR, state INTEGER, label VARCHAR,
    parent_state INTEGER,    -- of a subtype
    low DOUBLE, high DOUBLE  -- of an interval
);
-- Each pair of a type and an ancestor as which it can be read.
CREATE TABLE conversion (conversion INTEGER, type VARCHAR, ancestor VARCHAR);
CREATE TABLE class (
    class VARCHAR, interface BOOLEAN, parent VARCHAR,
    family VARCHAR  -- its topmost superclass, within which ids are unique
);
-- Each class with itself, its superclasses and its interfaces.
CREATE TABLE lineage (class VARCHAR, ancestor VARCHAR);
CREATE TABLE attribute (
    attribute INTEGER, class VARCHAR, name VARCHAR, type VARCHAR,
    position INTEGER  -- within the class
);
CREATE TABLE slot (class VARCHAR, slot VARCHAR, target VARCHAR, multiple BOOLEAN);
CREATE TABLE parameter (class VARCHAR, name VARCHAR, kind VARCHAR, default_value DOUBLE);
-- An attribute's tables, of which the first that can be grounded applies, or its aggregate.
CREATE TABLE definition (
    definition INTEGER, attribute INTEGER, rank INTEGER,
    function VARCHAR, state INTEGER  -- of an aggregate, and the input state that it looks for
);
-- A definition's parents: follow `route`, which is slot names joined by dots, and read `name` as a `type`.
CREATE TABLE chain (definition INTEGER, position INTEGER, route VARCHAR, name VARCHAR, type VARCHAR);
-- Every cell of each table that depends on a parameter, in postfix form.
CREATE TABLE formula (definition INTEGER, cell INTEGER, formula VARCHAR);

-- A definition at one set of parameter values. At the defaults it has the number of the definition.
CREATE TABLE cpt (cpt INTEGER, definition INTEGER, cells INTEGER);
CREATE TABLE cpt_parameter (cpt INTEGER, name VARCHAR, value DOUBLE);
-- Cells are row-major over the parents and then the attribute's own state.
CREATE TABLE entry (cpt INTEGER, cell INTEGER, probability DOUBLE);

-- The users' data. An instance keeps its number for life.

CREATE TABLE instance (
    instance BIGINT, class VARCHAR, id VARCHAR,
    naming VARCHAR  -- 'table' for Server[7].state, 'system' for p1.state, 'plain' for a bare attribute
);
CREATE TABLE link (instance BIGINT, slot VARCHAR, target BIGINT);
CREATE TABLE property (instance BIGINT, name VARCHAR, value VARCHAR);
-- One row for each state that a finding leaves possible, with its likelihood.
CREATE TABLE finding (variable BIGINT, state INTEGER, weight DOUBLE);

-- The ground network, derived from all of the above and stored in order of connected component.

-- A ground variable's number is its instance's first_variable plus its attribute's position.
CREATE TABLE placement (instance BIGINT, class VARCHAR, first_variable BIGINT, component BIGINT);
CREATE TABLE variable (variable BIGINT, component BIGINT, instance BIGINT, attribute INTEGER, cpt INTEGER);
CREATE TABLE arc (
    component BIGINT, child BIGINT, position INTEGER, parent BIGINT,
    conversion INTEGER  -- -1 where the parent is read at its own type
);
-- Findings that together have probability zero. Variable -1 marks a component too wide to check.
CREATE TABLE conflict (component BIGINT, variable BIGINT);

-- Each instance under every class and interface by which it can be named.
CREATE VIEW member AS SELECT ancestor, instance.* FROM instance JOIN lineage USING (class);

CREATE MACRO instance_name(naming, class, id) AS
    CASE naming WHEN 'table' THEN class || '[' || id || ']' WHEN 'system' THEN id ELSE class END;
