"""The SQL for what the atoms of rules read: tables of predicates, the stored data, and constants.

Every relation has the columns c0, c1, and so on. An instance is its number. Text is in the spelling of
`id_key`, so that it compares as ids do. Users' text enters a statement only as quoted text.
"""

from collections.abc import Mapping, Sized
from dataclasses import field

from prmkb.base.frozen import frozen
from prmkb.rules.program.constants import MISSING
from prmkb.rules.program.resolved import Atom, Classes, Constant, Relation, Term
from prmkb.rules.program.strata import Program
from prmkb.store.catalog.catalog import Catalog
from prmkb.store.file.database import literal, quote


@frozen
class Context:
    """What a program is evaluated on."""

    catalog: Catalog
    instances: Mapping[Constant, int]
    """The instance that each constant names."""
    tables: Mapping[str, str] = field(default_factory=dict)
    """A relation for each of the user's tables, with its columns as text."""
    links: str = "link"
    """The table that slots are read from."""
    scoped: bool = False
    """Whether only the instances in `rule_scope` take part."""


class Relations:
    def __init__(self, program: Program, context: Context) -> None:
        self.program, self.context = program, context
        self._numbers = {name: number for number, name in enumerate(program.rules)}
        self.views: dict[Relation, str] = {}
        """A subquery for each predicate whose rows are in a pool."""

    def table(self, name: Relation) -> str:
        """Return the temporary table of a predicate, or the subquery that stands for one."""
        return self.views.get(name) or quote(f"rule {self._numbers[name]}: {name.name}")

    def sql(self, relation: Relation) -> str:
        """Return a table or a subquery with the rows of a relation."""
        name = literal(relation.name)
        if relation.varying:
            from prmkb.rules.varying import rows_of

            ours = f"SELECT instance FROM instance WHERE {self._is_of(relation.classes)}"
            return f"(SELECT DISTINCT c0, c1 FROM ({rows_of(relation)}) WHERE c0 IN ({ours}))"
        match relation.kind:
            case "predicate":
                return self.table(relation)
            case "table":
                return self.context.tables[relation.name]
            case "class":
                return f"(SELECT instance AS c0 FROM instance WHERE {self._is_of(relation.classes)})"
            case "slot":
                links = "link WHERE NOT derived AND" if relation.stated else f"{self.context.links} WHERE"
                return f"(SELECT instance AS c0, target AS c1 FROM {links} slot = {name}{self._in_scope})"
            case "property":
                return (
                    "(SELECT instance AS c0, id_key(value) AS c1 "
                    f"FROM property WHERE name = {name}{self._in_scope})"
                )
            case "parameter":
                return (
                    "(SELECT instance AS c0, "
                    "number_text(coalesce(try_cast(value AS DOUBLE), default_value)) AS c1 "
                    "FROM instance JOIN parameter USING (class) LEFT JOIN property USING (instance, name) "
                    f"WHERE name = {name} AND c1 IS NOT NULL AND {self._is_of(relation.classes)})"
                )
        return self.names(relation.classes)

    def names(self, classes: Classes) -> str:
        """Return a subquery that pairs each instance with the texts that name it: its id, and `Class[id]`.

        The column `shared` says whether the text names another instance too.
        """
        ours, shared = self._is_of(classes), "false"
        if self.ids_may_clash(classes):
            repeated = f"SELECT id_key(id) FROM instance WHERE {ours} GROUP BY ALL HAVING count(*) > 1"
            shared = f"id_key(id) IN ({repeated})"
        return (
            f"(SELECT instance AS c0, id_key(id) AS c1, {shared} AS shared "
            f"FROM instance WHERE {ours} UNION ALL "
            f"SELECT instance, ancestor || '[' || id_key(id) || ']', false FROM member WHERE {ours})"
        )

    def ids_may_clash(self, classes: Classes) -> bool:
        """Ids are unique only within a topmost class."""
        return len({self.context.catalog.family[cls] for cls in classes}) > 1

    def constant(self, term: Term) -> str:
        assert isinstance(term, Constant)
        if term.classes is not None:
            return f"{self.context.instances[term]}::BIGINT"
        return literal(term.text) if term.is_its_own_key else f"id_key({literal(term.text)})"

    def has_missing_instance(self, atom: Atom) -> bool:
        """Say whether an atom cannot hold, since one of its constants names no instance."""
        constants = (term for term in atom.terms if isinstance(term, Constant))
        return any(self.context.instances.get(constant) == MISSING for constant in constants)

    @property
    def _in_scope(self) -> str:
        return " AND instance IN (FROM rule_scope)" if self.context.scoped else ""

    def _is_of(self, classes: Classes) -> str:
        return f"class IN ({', '.join(map(literal, sorted(classes))) or 'NULL'}){self._in_scope}"


def column_names(values: Sized) -> str:
    """Return `c0, c1, ...`, with a name for each of some values."""
    return ", ".join(f"c{k}" for k in range(len(values)))
