"""The rules that choices such as `wet#1` stand for, written short."""

import re

from prmkb.rules.reading.datalog import Atom, Clause, Constant, Count, Literal, Negation, Term
from prmkb.rules.reading.expansion import Expansion
from prmkb.rules.rule_files import written_rules
from prmkb.store.snapshot import Snapshot


def choices_in(snapshot: Snapshot, text: str) -> dict[str, str]:
    """Return what each choice that a text names stands for."""
    names = dict.fromkeys(re.findall(r"\w+#\d+", text))
    if not names or not snapshot.catalog.predicates:
        return {}

    def read() -> dict[str, str]:
        return {
            each.name: _clause(each.clause) for each in Expansion(written_rules(snapshot.database)).choices
        }

    texts = snapshot.cached("choice texts", read)
    return {name: texts[name] for name in names if name in texts}


def _clause(clause: Clause) -> str:
    if clause.bodies == ((),):  # like facts share one choice, so the first cannot speak for it
        return f"a fact in {clause.head.place.path}"
    heads = "; ".join(("not " if head.is_negated else "") + _literal(head.atom) for head in clause.heads)
    bodies = "; ".join(", ".join(map(_literal, body)) for body in clause.bodies)
    return f"{heads} :- {bodies}"


def _literal(literal: Literal) -> str:
    match literal:
        case Negation(atom):
            return f"not {_literal(atom)}"
        case Count(counted=(), body=body):
            negated = ", ".join(map(_literal, body))
            return f"not ({negated})" if len(body) > 1 else f"not {negated}"
        case Atom(name, terms):
            return f"{name}({','.join(map(_term, terms))})" if terms else name
    return "…"


def _term(term: Term) -> str:
    if isinstance(term, Constant):
        return term.text
    return term.name if term.name.isidentifier() else "_"
