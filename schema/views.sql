-- The documented views. They show names and labels, never internal numbers.

-- The beginning of a step, where steps have dates.
CREATE MACRO date_of(number) AS (SELECT make_timestamp((start + number * prmkb.step) * 1000000) FROM prmkb);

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
    CASE family WHEN 'normal' THEN 'real' WHEN 'poisson' THEN 'int' ELSE a.type END AS type,
    (SELECT list(label ORDER BY state) FROM label WHERE label.type = a.type AND family IS NULL) AS states,
    (
        SELECT coalesce(list(concat_ws('.', CASE WHEN previous THEN 'prev' END, nullif(route, ''), chain.name) ORDER BY chain.position), [])
        FROM chain WHERE chain.definition = d.definition
    ) AS parents,
    d.function AS aggregate,
    NOT a.static AS temporal
FROM attribute AS a
LEFT JOIN definition AS d ON d.attribute = a.attribute AND d.rank = 0 AND NOT d.initial
LEFT JOIN density USING (definition)
WHERE a.role NOT IN ('factor', 'auxiliary', 'link')
ORDER BY a.attribute;
COMMENT ON COLUMN attributes.class IS 'The class or interface that has it, declared or inherited';
COMMENT ON COLUMN attributes.attribute IS 'The name of the attribute';
COMMENT ON COLUMN attributes.type IS 'The name of its type';
COMMENT ON COLUMN attributes.states IS 'Its labels, in order; NULL for a numeric attribute';
COMMENT ON COLUMN attributes.parents IS 'The slot chains that its first table or its aggregate reads';
COMMENT ON COLUMN attributes.aggregate IS 'The function of an aggregate; NULL for an attribute with a table';
COMMENT ON COLUMN attributes.temporal IS 'Whether it has a value at each time step';

CREATE VIEW display_names AS SELECT name, shown AS display_name FROM display_name;
COMMENT ON COLUMN display_names.name IS 'The name of a variable of a flat network';
COMMENT ON COLUMN display_names.display_name IS 'What its network editor shows instead';

CREATE VIEW slots AS
SELECT slot.class, slot.slot, target AS target_class, multiple, inverse, filled.statement AS rule
FROM slot
LEFT JOIN (SELECT lineage.class, slot, statement FROM rule JOIN lineage ON ancestor = rule.class) AS filled
    USING (class, slot);
COMMENT ON COLUMN slots.class IS 'The class or interface that has it, declared or inherited';
COMMENT ON COLUMN slots.slot IS 'The name of the reference slot';
COMMENT ON COLUMN slots.target_class IS 'The class or interface that it points to';
COMMENT ON COLUMN slots.multiple IS 'Whether it holds a set of instances';
COMMENT ON COLUMN slots.inverse IS 'The slot of the target class from which it is filled, if any';
COMMENT ON COLUMN slots.rule IS 'The SQL that fills it, if any';

CREATE VIEW rule_files AS SELECT name, text FROM rule_file;
COMMENT ON COLUMN rule_files.name IS 'The name of a stored file of Datalog rules';
COMMENT ON COLUMN rule_files.text IS 'Its rules, as they were written';

CREATE VIEW instances AS SELECT class, id FROM instance WHERE naming <> 'plain';
COMMENT ON COLUMN instances.class IS 'The most specific class of the instance';
COMMENT ON COLUMN instances.id IS 'Its id in a table, or its name in a system';

CREATE VIEW links AS
SELECT i.class, i.id, link.slot, t.class AS target_class, t.id AS target_id,
    nullif(first_step, 0) AS first_step, nullif(last_step, 1 << 30) AS last_step,
    date_of(nullif(link.first_step, 0)) AS first_date, date_of(nullif(link.last_step, 1 << 30)) AS last_date,
    probability AS prior
FROM (
    SELECT instance, slot, target, first_step, last_step, 1.0::DOUBLE AS probability
    FROM timed_link ANTI JOIN guarded_link USING (instance, slot, target)
    UNION ALL
    SELECT instance, slot, target, 0, 1 << 30, probability FROM guarded_link
) AS link
JOIN instance AS i USING (instance) JOIN instance AS t ON t.instance = link.target;
COMMENT ON COLUMN links.class IS 'The class of the instance that has the slot';
COMMENT ON COLUMN links.id IS 'The id of that instance';
COMMENT ON COLUMN links.slot IS 'The name of the slot';
COMMENT ON COLUMN links.target_class IS 'The class of the instance in the slot';
COMMENT ON COLUMN links.target_id IS 'The id of the instance in the slot';
COMMENT ON COLUMN links.first_step IS 'The first step at which the link holds; NULL if it does from the start';
COMMENT ON COLUMN links.last_step IS 'The last such step; NULL if it holds for good';
COMMENT ON COLUMN links.first_date IS 'When the first step begins, in UTC, if steps have dates';
COMMENT ON COLUMN links.last_date IS 'When the last step begins';
COMMENT ON COLUMN links.prior IS 'That the link is there, before any evidence; 1 unless it is uncertain';

CREATE VIEW properties AS
SELECT class, id, name, value, first_step, last_step, date_of(first_step) AS first_date, date_of(last_step) AS last_date
FROM (
    SELECT instance, name, value, NULL::INTEGER AS first_step, NULL::INTEGER AS last_step FROM shown_property ANTI JOIN span USING (instance, name)
    UNION ALL
    SELECT instance, name, value, nullif(first_step, 0), nullif(last_step, 1 << 30) FROM span WHERE target IS NULL
)
JOIN instance USING (instance);
COMMENT ON COLUMN properties.class IS 'The class of the instance';
COMMENT ON COLUMN properties.id IS 'The id of the instance';
COMMENT ON COLUMN properties.name IS 'A parameter set on it, an aggregate of numbers, first_step, last_step, or a column that the model does not know';
COMMENT ON COLUMN properties.value IS 'The value, as text';
COMMENT ON COLUMN properties.first_step IS 'The first step at which the value holds; NULL if it does from the start';
COMMENT ON COLUMN properties.last_step IS 'The last such step; NULL if it holds for good';
COMMENT ON COLUMN properties.first_date IS 'When the first step begins, in UTC, if steps have dates';
COMMENT ON COLUMN properties.last_date IS 'When the last step begins';

-- The labels of each type, and those of each parent of each definition that has any.
CREATE MACRO labels_of_types() AS TABLE SELECT type, list(label ORDER BY state) AS labels FROM label GROUP BY type;
CREATE MACRO labels_of_parents() AS TABLE
SELECT definition, list(labels ORDER BY position) AS labels FROM chain JOIN labels_of_types() USING (type) GROUP BY definition;

CREATE VIEW cpt_entries AS
WITH setting AS (SELECT cpt, map(list(name ORDER BY name), list(value ORDER BY name)) AS parameters FROM cpt_parameter GROUP BY cpt),
shape AS (
    SELECT
        cpt, a.class, a.name, d.rank, d.initial, d.function IS NOT NULL AS noisy,
        owner.id IS NOT NULL OR cpt IN (SELECT definition FROM fitted WHERE instance IS NULL) AS learned,
        definition IN (FROM unlearned) AS unlearned, owner.id AS per, owner.class AS per_class,
        own.labels, coalesce(parent.labels, []) AS parents, setting.parameters,
        list_transform(parents, lambda _, k: list_reduce(
            list_transform(parents[k + 1:], lambda later: len(later)), lambda x, y: x * y, len(own.labels)
        )) AS strides
    FROM cpt
    JOIN definition AS d USING (definition)
    JOIN attribute AS a USING (attribute)
    JOIN labels_of_types() AS own USING (type)
    LEFT JOIN labels_of_parents() AS parent USING (definition)
    LEFT JOIN setting USING (cpt)
    LEFT JOIN (FROM cpt_instance JOIN instance USING (instance)) AS owner USING (cpt)
    -- Where a factor does not apply, a table of one cell with no parents takes its place.
    WHERE (a.type <> '(factor)' OR parent.labels IS NOT NULL) AND a.role <> 'auxiliary' AND cpt NOT IN (SELECT cpt FROM cpt_example)
        AND NOT is_numeric(a.type)
)
SELECT
    class,
    name AS attribute,
    list_transform(parents, lambda states, k: CASE
        WHEN NOT noisy THEN states[cell // strides[k] % len(states) + 1]
        WHEN cell // len(labels) >= len(flatten(parents[:k - 1]))
            THEN states[cell // len(labels) - len(flatten(parents[:k - 1])) + 1]
    END) AS parent_states,
    labels[cell % len(labels) + 1] AS state,
    CASE WHEN NOT unlearned THEN probability END AS probability,
    rank AS otherwise,
    parameters,
    initial AS initially,
    learned,
    per,
    per_class
FROM entry JOIN shape USING (cpt)
ORDER BY cpt, cell;
COMMENT ON COLUMN cpt_entries.class IS 'The class whose table this is';
COMMENT ON COLUMN cpt_entries.attribute IS 'The attribute or undirected factor whose table this is';
COMMENT ON COLUMN cpt_entries.parent_states IS 'A label for each parent, in the order of dependson. A row of a noisy table has one cause, or none for the leak';
COMMENT ON COLUMN cpt_entries.state IS 'A label of the attribute; empty for a factor';
COMMENT ON COLUMN cpt_entries.probability IS 'P(state | parent_states), or the weight of a factor; NULL while the table is still to be learned';
COMMENT ON COLUMN cpt_entries.otherwise IS '0 for the first table of the attribute, k for its kth otherwise table';
COMMENT ON COLUMN cpt_entries.parameters IS 'The parameter values of this copy of the table; NULL at the defaults';
COMMENT ON COLUMN cpt_entries.initially IS 'Whether this table is for the first step of an instance';
COMMENT ON COLUMN cpt_entries.learned IS 'Whether this table comes from fit';
COMMENT ON COLUMN cpt_entries.per IS 'The id of the instance for which this copy of the table was learned; NULL for that of the class';
COMMENT ON COLUMN cpt_entries.per_class IS 'The class of that instance';

CREATE VIEW effect_entries AS
SELECT class, name AS attribute, nullif(line.input, '') AS input, line.term, line.level, line.at AS number,
    CASE WHEN link = 'logistic' OR line.term = 'base' THEN label END AS state, effect, learned
FROM (
    SELECT *, unnest(line.values) AS effect, generate_subscripts(line.values, 1) AS state
    FROM (
        SELECT *, unnest(lines) AS line, generate_subscripts(lines, 1) AS position
        FROM (
            SELECT *, effects::JSON::STRUCT(input VARCHAR, term VARCHAR, level VARCHAR, "at" DOUBLE, "values" DOUBLE[])[] AS lines
            FROM current_additive
        )
    )
) AS lined
JOIN label USING (type, state)
ORDER BY lined.attribute, position, lined.state;
COMMENT ON COLUMN effect_entries.class IS 'The class that has the attribute, declared or inherited';
COMMENT ON COLUMN effect_entries.attribute IS 'A logistic or an ordinal attribute';
COMMENT ON COLUMN effect_entries.input IS 'The input that has the effect; NULL for the base';
COMMENT ON COLUMN effect_entries.term IS 'base, level, point, slope or blank';
COMMENT ON COLUMN effect_entries.level IS 'The label of the input, or the id of the instance';
COMMENT ON COLUMN effect_entries.number IS 'Where on its curve a point is';
COMMENT ON COLUMN effect_entries.state IS 'The state whose log odds it raises; NULL for an input of an ordinal attribute';
COMMENT ON COLUMN effect_entries.effect IS 'What it adds to the log odds';
COMMENT ON COLUMN effect_entries.learned IS 'Whether it comes from fit';

CREATE VIEW density_entries AS
SELECT
    class, name AS attribute, family,
    list_transform(coalesce(parents, []), lambda states, k: states[
        density_row // list_reduce(list_transform(parents[k + 1:], lambda later: len(later)), lambda x, y: x * y, 1) % len(states) + 1
    ]) AS parent_states,
    term, CASE WHEN definition NOT IN (FROM unlearned) THEN now END AS value, learned
FROM density_value JOIN density USING (definition) JOIN definition USING (definition) JOIN attribute USING (attribute)
LEFT JOIN labels_of_parents() AS parent(definition, parents) USING (definition)
WHERE now IS NOT NULL
ORDER BY definition, cell;
COMMENT ON COLUMN density_entries.class IS 'The class that has the numeric attribute';
COMMENT ON COLUMN density_entries.attribute IS 'The name of the attribute';
COMMENT ON COLUMN density_entries.family IS 'normal or poisson';
COMMENT ON COLUMN density_entries.parent_states IS 'A label for each input that is no number';
COMMENT ON COLUMN density_entries.term IS 'mean, sd or rate; or for an input x that is a number, slope x or blank x';
COMMENT ON COLUMN density_entries.value IS 'Its value; NULL while it is still to be learned';
COMMENT ON COLUMN density_entries.learned IS 'Whether it comes from fit';

CREATE VIEW evidence AS
SELECT i.class, i.id AS instance, a.name AS attribute, nullif(f.step, -1) AS time, date_of(time) AS date,
    CASE WHEN NOT is_numeric(type) THEN label.label END AS state, f.weight AS likelihood, f.measurement
FROM all_finding AS f
JOIN variable AS v USING (variable)
JOIN instance AS i USING (instance)
JOIN attribute AS a USING (attribute)
JOIN label USING (type, state);
COMMENT ON COLUMN evidence.class IS 'The class of the observed instance';
COMMENT ON COLUMN evidence.instance IS 'The id of the instance; empty in a flat network';
COMMENT ON COLUMN evidence.attribute IS 'The observed attribute';
COMMENT ON COLUMN evidence.time IS 'The step of the finding; NULL for a static attribute';
COMMENT ON COLUMN evidence.date IS 'When that step begins, in UTC, if steps have dates';
COMMENT ON COLUMN evidence.state IS 'The observed state, or one of several that the finding allows; NULL for a numeric attribute';
COMMENT ON COLUMN evidence.likelihood IS 'The weight of that state: 1 unless the finding gave likelihoods';
COMMENT ON COLUMN evidence.measurement IS 'The number that was given, if it was one';

CREATE VIEW reading_log AS
SELECT i.class, i.id AS instance, a.name AS attribute, r.step AS time,
    date_of(time) + to_microseconds(round(seconds * 1e6)::BIGINT) AS date,
    label.label AS state, r.weight AS likelihood, r.measurement,
    seconds = max(seconds) OVER (PARTITION BY r.step, variable) AS counts
FROM all_reading AS r
JOIN variable AS v USING (variable)
JOIN instance AS i USING (instance)
JOIN attribute AS a USING (attribute)
JOIN label USING (type, state)
WHERE r.step >= 0;
COMMENT ON COLUMN reading_log.class IS 'The class of the observed instance';
COMMENT ON COLUMN reading_log.instance IS 'The id of the instance; empty in a flat network';
COMMENT ON COLUMN reading_log.attribute IS 'The observed attribute';
COMMENT ON COLUMN reading_log.time IS 'The step in which it was read';
COMMENT ON COLUMN reading_log.date IS 'When it was read, in UTC, if steps have dates';
COMMENT ON COLUMN reading_log.state IS 'The observed state, or one of several that the reading allows';
COMMENT ON COLUMN reading_log.likelihood IS 'The weight of that state: 1 unless the reading gave likelihoods';
COMMENT ON COLUMN reading_log.measurement IS 'The number that was given, if it was one';
COMMENT ON COLUMN reading_log.counts IS 'Whether it is the latest of its step, and so the finding in `evidence`';

CREATE VIEW action_log AS
SELECT i.class, i.id AS instance, a.name AS attribute, nullif(action.step, -1) AS time,
    date_of(time) + to_microseconds(round(seconds * 1e6)::BIGINT) AS date, label.label AS state,
    seconds = max(seconds) OVER (PARTITION BY action.step, variable) AS counts
FROM action
JOIN variable AS v USING (variable)
JOIN instance AS i USING (instance)
JOIN attribute AS a USING (attribute)
JOIN label USING (type, state);
COMMENT ON COLUMN action_log.class IS 'The class of the instance that was acted on';
COMMENT ON COLUMN action_log.instance IS 'The id of the instance; empty in a flat network';
COMMENT ON COLUMN action_log.attribute IS 'The attribute that was set';
COMMENT ON COLUMN action_log.time IS 'The step of the action; NULL for a static attribute';
COMMENT ON COLUMN action_log.date IS 'When it was taken, in UTC, if steps have dates';
COMMENT ON COLUMN action_log.state IS 'The state that it set';
COMMENT ON COLUMN action_log.counts IS 'Whether it is the latest of its step on that variable';

CREATE VIEW posteriors AS
SELECT
    class, instance, attribute, step AS time, date_of(time) AS date, state, probability, exact, saved_at, given, stale,
    margin
FROM posterior;
COMMENT ON COLUMN posteriors.class IS 'The class of the instance';
COMMENT ON COLUMN posteriors.instance IS 'The id of the instance; empty in a flat network';
COMMENT ON COLUMN posteriors.attribute IS 'The attribute asked for';
COMMENT ON COLUMN posteriors.time IS 'The step; NULL for a static attribute';
COMMENT ON COLUMN posteriors.date IS 'When that step begins, in UTC, if steps have dates';
COMMENT ON COLUMN posteriors.state IS 'A label of the attribute';
COMMENT ON COLUMN posteriors.probability IS 'P(state | evidence), as the last query --save found it';
COMMENT ON COLUMN posteriors.exact IS 'False if an approximation was used';
COMMENT ON COLUMN posteriors.saved_at IS 'When it was saved, in UTC';
COMMENT ON COLUMN posteriors.given IS 'The findings that were given to that query alone';
COMMENT ON COLUMN posteriors.stale IS 'Whether the model, the instances or the evidence have changed since';
COMMENT ON COLUMN posteriors.margin IS 'How far the probability may be from the truth; 0 if it is exact';

CREATE VIEW boundary_edges AS
SELECT
    i.class, i.id, t.class AS target_class, t.id AS target_id,
    list_sort(list(DISTINCT concat_ws('.', CASE WHEN previous THEN 'prev' END, route, chain.name))) AS label
FROM timed_arc
JOIN chain USING (chain)
JOIN variable AS reader ON reader.variable = child
JOIN variable AS read ON read.variable = parent
JOIN instance AS i ON i.instance = reader.instance
JOIN instance AS t ON t.instance = read.instance
WHERE i.instance <> t.instance
GROUP BY ALL;
COMMENT ON COLUMN boundary_edges.class IS 'The class of the instance that reads another';
COMMENT ON COLUMN boundary_edges.id IS 'The id of that instance';
COMMENT ON COLUMN boundary_edges.target_class IS 'The class of the instance that it reads';
COMMENT ON COLUMN boundary_edges.target_id IS 'The id of the instance that it reads';
COMMENT ON COLUMN boundary_edges.label IS 'The attributes read, each with its slot chain';

CREATE VIEW patterns AS
SELECT pattern, classes, edges, boundary, matches, (matches * saving)::BIGINT AS saved_operations
FROM pattern JOIN (SELECT pattern, count(DISTINCT match) AS matches FROM match GROUP BY pattern) USING (pattern)
ORDER BY pattern;
COMMENT ON COLUMN patterns.pattern IS 'The number of the pattern, from 1 for the one that saves most';
COMMENT ON COLUMN patterns.classes IS 'The class of each instance of the pattern, by position';
COMMENT ON COLUMN patterns.edges IS 'Which of its instances reads which, and through what';
COMMENT ON COLUMN patterns.boundary IS 'Its attributes that instances outside a match read';
COMMENT ON COLUMN patterns.matches IS 'The number of its chosen matches';
COMMENT ON COLUMN patterns.saved_operations IS 'The table cells that it saves the forward pass of a query without evidence';

CREATE VIEW pattern_matches AS SELECT pattern, match, position, class, id FROM match JOIN instance USING (instance);
COMMENT ON COLUMN pattern_matches.pattern IS 'The number of the pattern';
COMMENT ON COLUMN pattern_matches.match IS 'The number of the match; no two matches share an instance';
COMMENT ON COLUMN pattern_matches.position IS 'The place of the instance in the pattern, from 1';
COMMENT ON COLUMN pattern_matches.class IS 'The class of the instance';
COMMENT ON COLUMN pattern_matches.id IS 'The id of the instance';

CREATE VIEW cached_factors AS
SELECT class, pattern, kind, len(weights) AS cells, weights
FROM (
    -- A factor on the boundary is followed by its scale.
    SELECT *, list_transform(log_values[:CASE kind WHEN 'boundary' THEN -2 ELSE -1 END], lambda v: exp(v)) AS weights
    FROM cached_factor WHERE kind <> 'product'
);
COMMENT ON COLUMN cached_factors.class IS 'The class whose inner attributes were eliminated; NULL for a pattern';
COMMENT ON COLUMN cached_factors.pattern IS 'The pattern whose inner attributes were eliminated; NULL for a class';
COMMENT ON COLUMN cached_factors.kind IS 'boundary for the factor left there, conditional for P(inner | boundary)';
COMMENT ON COLUMN cached_factors.cells IS 'The size of the table';
COMMENT ON COLUMN cached_factors.weights IS 'Its values; those of a factor on the boundary are scaled to a maximum of 1';

CREATE VIEW partitions AS
SELECT
    first_step, last_step, date_of(first_step) AS first_date,
    (SELECT count(DISTINCT (step, variable)) FROM all_finding WHERE step BETWEEN first_step AND last_step) AS findings,
    (SELECT count(DISTINCT step) FROM all_message WHERE step BETWEEN first_step AND last_step) AS checkpoints
FROM part ORDER BY part;
COMMENT ON COLUMN partitions.first_step IS 'The first step whose findings and messages are in this partition';
COMMENT ON COLUMN partitions.last_step IS 'The last such step';
COMMENT ON COLUMN partitions.first_date IS 'When the first step begins, in UTC, if steps have dates';
COMMENT ON COLUMN partitions.findings IS 'The number of findings in it';
COMMENT ON COLUMN partitions.checkpoints IS 'The number of its steps that have stored messages';

CREATE VIEW messages AS
WITH weighed AS (
    SELECT step, tame, shape, list(exp(log_p) ORDER BY cell) AS weights,
        dense_rank() OVER (PARTITION BY step, tame ORDER BY shape) AS "group"
    FROM all_shape GROUP BY step, tame, shape
)
SELECT
    step AS time, date_of(time) AS date, "group",
    list(variable_name(naming, i.class, id, name) ORDER BY variable) AS variables,
    any_value(weights) AS weights, nullif(tame, 0) AS tame, tame = 0 AS exact
FROM all_message AS m
JOIN weighed USING (step, tame, shape)
JOIN variable USING (variable)
JOIN instance AS i USING (instance)
JOIN attribute USING (attribute)
GROUP BY step, m.tame, "group", m.component, factor;
COMMENT ON COLUMN messages.time IS 'The step after which this factor of the forward message holds';
COMMENT ON COLUMN messages.date IS 'When that step begins, in UTC, if steps have dates';
COMMENT ON COLUMN messages."group" IS 'Factors of one step and group share one stored table';
COMMENT ON COLUMN messages.variables IS 'The interface variables that the factor is over';
COMMENT ON COLUMN messages.weights IS 'Its values, up to a constant; the last variable varies fastest';
COMMENT ON COLUMN messages.tame IS 'The EPS of advance --tame; NULL for an exact message';
COMMENT ON COLUMN messages.exact IS 'Whether no taming or projection went into it';
