-- The documented views. They show names and labels, never internal numbers.

CREATE VIEW classes AS
SELECT
    c.class,
    CASE WHEN c.interface THEN 'interface' ELSE 'class' END AS kind,
    c.parent AS extends,
    (
        SELECT coalesce(list(l.ancestor ORDER BY l.ancestor), [])
        FROM lineage AS l JOIN class AS a ON a.class = l.ancestor
        WHERE l.class = c.class AND a.interface AND NOT c.interface
    ) AS implements
FROM class AS c;
COMMENT ON COLUMN classes.class IS 'The full name of a class or an interface';
COMMENT ON COLUMN classes.kind IS 'class or interface';
COMMENT ON COLUMN classes.extends IS 'Its direct parent, if any';
COMMENT ON COLUMN classes.implements IS 'Every interface of a class, inherited ones included';

CREATE VIEW attributes AS
SELECT
    a.class,
    a.name AS attribute,
    a.type,
    (SELECT list(label ORDER BY state) FROM label WHERE label.type = a.type) AS states,
    (
        SELECT coalesce(list(concat_ws('.', nullif(route, ''), chain.name) ORDER BY chain.position), [])
        FROM chain WHERE chain.definition = d.definition
    ) AS parents,
    d.function AS aggregate
FROM attribute AS a
LEFT JOIN definition AS d ON d.attribute = a.attribute AND d.rank = 0
ORDER BY a.attribute;
COMMENT ON COLUMN attributes.class IS 'The class or interface that has it, declared or inherited';
COMMENT ON COLUMN attributes.attribute IS 'The name of the attribute';
COMMENT ON COLUMN attributes.type IS 'The name of its type';
COMMENT ON COLUMN attributes.states IS 'Its labels, in order';
COMMENT ON COLUMN attributes.parents IS 'The slot chains that its first table or its aggregate reads';
COMMENT ON COLUMN attributes.aggregate IS 'The function of an aggregate; NULL for an attribute with a table';

CREATE VIEW slots AS SELECT class, slot, target AS target_class, multiple FROM slot;
COMMENT ON COLUMN slots.class IS 'The class or interface that has it, declared or inherited';
COMMENT ON COLUMN slots.slot IS 'The name of the reference slot';
COMMENT ON COLUMN slots.target_class IS 'The class or interface that it points to';
COMMENT ON COLUMN slots.multiple IS 'Whether it holds a set of instances';

CREATE VIEW instances AS SELECT class, id FROM instance WHERE naming <> 'plain';
COMMENT ON COLUMN instances.class IS 'The most specific class of the instance';
COMMENT ON COLUMN instances.id IS 'Its id in a table, or its name in a system';

CREATE VIEW links AS
SELECT i.class, i.id, link.slot, t.class AS target_class, t.id AS target_id
FROM link JOIN instance AS i USING (instance) JOIN instance AS t ON t.instance = link.target;
COMMENT ON COLUMN links.class IS 'The class of the instance that has the slot';
COMMENT ON COLUMN links.id IS 'The id of that instance';
COMMENT ON COLUMN links.slot IS 'The name of the slot';
COMMENT ON COLUMN links.target_class IS 'The class of the instance in the slot';
COMMENT ON COLUMN links.target_id IS 'The id of the instance in the slot';

CREATE VIEW properties AS SELECT class, id, name, value FROM property JOIN instance USING (instance);
COMMENT ON COLUMN properties.class IS 'The class of the instance';
COMMENT ON COLUMN properties.id IS 'The id of the instance';
COMMENT ON COLUMN properties.name IS 'A parameter set on it, or a column that the model does not know';
COMMENT ON COLUMN properties.value IS 'The value, as text';

CREATE VIEW cpt_entries AS
WITH domain AS (SELECT type, list(label ORDER BY state) AS labels FROM label GROUP BY type),
parent AS (
    SELECT definition, list(labels ORDER BY position) AS labels
    FROM chain JOIN domain USING (type) GROUP BY definition
),
setting AS (SELECT cpt, map(list(name ORDER BY name), list(value ORDER BY name)) AS parameters FROM cpt_parameter GROUP BY cpt),
shape AS (
    SELECT
        cpt, a.class, a.name, d.rank, own.labels, coalesce(parent.labels, []) AS parents, setting.parameters,
        list_transform(parents, lambda _, k: list_reduce(
            list_transform(parents[k + 1:], lambda later: len(later)), lambda x, y: x * y, len(own.labels)
        )) AS strides
    FROM cpt
    JOIN definition AS d USING (definition)
    JOIN attribute AS a USING (attribute)
    JOIN domain AS own USING (type)
    LEFT JOIN parent USING (definition)
    LEFT JOIN setting USING (cpt)
)
SELECT
    class,
    name AS attribute,
    list_transform(parents, lambda states, k: states[cell // strides[k] % len(states) + 1]) AS parent_states,
    labels[cell % len(labels) + 1] AS state,
    probability,
    rank AS otherwise,
    parameters
FROM entry JOIN shape USING (cpt)
ORDER BY cpt, cell;
COMMENT ON COLUMN cpt_entries.class IS 'The class whose table this is';
COMMENT ON COLUMN cpt_entries.attribute IS 'The attribute whose table this is';
COMMENT ON COLUMN cpt_entries.parent_states IS 'A label for each parent, in the order of dependson';
COMMENT ON COLUMN cpt_entries.state IS 'A label of the attribute';
COMMENT ON COLUMN cpt_entries.probability IS 'P(state | parent_states)';
COMMENT ON COLUMN cpt_entries.otherwise IS '0 for the first table of the attribute, k for its kth otherwise table';
COMMENT ON COLUMN cpt_entries.parameters IS 'The parameter values of this copy of the table; NULL at the defaults';

CREATE VIEW evidence AS
SELECT i.class, i.id AS instance, a.name AS attribute, label.label AS state, finding.weight AS likelihood
FROM finding
JOIN variable AS v USING (variable)
JOIN instance AS i USING (instance)
JOIN attribute AS a USING (attribute)
JOIN label USING (type, state);
COMMENT ON COLUMN evidence.class IS 'The class of the observed instance';
COMMENT ON COLUMN evidence.instance IS 'The id of the instance; empty in a flat network';
COMMENT ON COLUMN evidence.attribute IS 'The observed attribute';
COMMENT ON COLUMN evidence.state IS 'The observed state, or one of several that the finding allows';
COMMENT ON COLUMN evidence.likelihood IS 'The weight of that state: 1 unless the finding gave likelihoods';
