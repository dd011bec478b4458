"""What the trees of `syntax.py` mean. Brackets and `;` are multiplied out, so a body is a conjunction."""

import math
import re
import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, count, product
from typing import NoReturn

from prmkb.base.garbage import uncollected
from prmkb.errors import Location, PrmkbError
from prmkb.rules.arithmetic import OPERATIONS, PROLOG_OPERATIONS
from prmkb.rules.reading.built_ins import BUILT_IN
from prmkb.rules.reading.datalog import (
    GOAL,
    MAX_ALTERNATIVES,
    MIRRORED,
    TERM_ORDER,
    UNNAMED_RESULT,
    Arithmetic,
    Atom,
    Body,
    Clause,
    Comparison,
    Constant,
    Count,
    Head,
    Literal,
    Operation,
    Request,
    Term,
    Unknown,
    Variable,
    Written,
    flattened,
    follows_prolog,
    is_number,
    negated,
    truth,
    variables_of,
)
from prmkb.rules.reading.syntax import BEYOND, COMPARISONS, Tree, read_trees
from prmkb.store.catalog.atom_names import PREDICATE, constant_text

MAX_CHARACTERS = 2_000_000
MAX_LITERALS = 50
"""The most conditions in a rule, with those within its counts."""
_SPELLINGS = {"\\=": "!=", "\\==": "!=", "=<": "<="}
_NUMBERS = {"pi": math.pi, "e": math.e, "epsilon": sys.float_info.epsilon}
"""The words that ProbLog's arithmetic takes for numbers."""
_REQUESTS = {("query", 1), ("evidence", 1), ("evidence", 2)}
_META_CALLS = {"call", "call_nc", "try_call", "once", "findall", "all", "all_or_none", "forall", "subquery"}
_UNREAD_BUILT_INS = {
    *("primitive", "arg", "functor", "compare", "length", "sort", "atom_number", "possible", "error"),
    *("clause", "assertz", "retract", "consult", "use_module", "unknown", "query", "evidence"),
    *("write", "writeln", "writenl", "nl", "debugprint"),
}
"""Those of ProbLog's that are not read. A file may define one itself, with another number of arguments."""


@lru_cache(maxsize=16)
@uncollected()
def read_clauses(text: str, path: str) -> tuple[Written, ...]:
    if len(text) > MAX_CHARACTERS:
        message = f"the rules have {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}"
        raise PrmkbError(message, Location(path), "load so many facts as a table.")
    try:
        return _Reader(path).clauses(read_trees(text, path))
    except RecursionError:
        raise PrmkbError(
            "the conditions are nested too deeply", Location(path), "name their parts."
        ) from None


class _Reader:
    def __init__(self, path: str) -> None:
        self._path, self._fresh = path, count()
        self._in_prolog = follows_prolog(Location(path))
        self._read: list[Written] = []
        self._spellings: dict[str, str] = {}
        """How each constant was first written."""
        self._constants: dict[str, Constant] = {}
        """What each spelling so far stands for."""
        self._clause: Tree | None = None
        """The one that is being read."""

    def clauses(self, trees: Sequence[Tree]) -> tuple[Written, ...]:
        unknown_fails = False
        for tree in trees:
            self._clause = tree
            is_directive = self._in_prolog and tree.is_operator(":-")
            if is_directive and str(tree) in (":-(unknown(fail))", ":-(unknown(error))"):
                unknown_fails = str(tree) == ":-(unknown(fail))"
            else:
                self._add(tree)
        for atom in self._undefined() if self._in_prolog else ():
            if atom.name in _UNREAD_BUILT_INS or atom.name in _META_CALLS:
                kind = "meta-call" if atom.name in _META_CALLS else "built-in"
                raise PrmkbError(f"the {kind} {atom.name}/{len(atom.terms)} is not read", atom.place, BEYOND)
            if unknown_fails and not _is_variable(atom.name) and "." not in atom.name:
                self._add_clause([Head(atom, False, None)], [(truth(False, atom.place),)])
        return tuple(self._read)

    def _add(self, tree: Tree) -> None:
        if tree.is_operator(":-") and len(tree.parts) == 1:
            self._refuse(f"the directive {tree.parts[0].text}", tree)
        if tree.is_operator("?-"):
            bodies = self._bodies(tree.parts[0])
            named = variables_of([*chain(*bodies)])
            shown = tuple(each for each in named if not each.name.startswith("_"))
            self._add_clause([Head(Atom(GOAL, shown, self._place(tree)), False, None)], bodies)
            return
        head, bodies = tree, [Body()]
        if tree.is_operator(":-", "<-") and len(tree.parts) == 2:
            head, bodies = tree.parts[0], self._bodies(tree.parts[1])
        if head.kind == "call" and (head.text, len(head.parts)) in _REQUESTS:
            self._add_request(head, bodies)
            return
        heads = [self._head(each) for each in (head.parts if head.is_operator(";") else [head])]
        if len(heads) > 1 and any(each.probability is None for each in heads):
            hint = "write one before each head, as in `0.6::air; 0.3::sea.`"
            raise PrmkbError("a choice among heads needs probabilities", self._place(head), hint)
        self._add_clause(heads, bodies)

    def _add_clause(self, heads: Sequence[Head], bodies: Sequence[Body]) -> None:
        if any(bodies) and (size := max(sum(1 for _ in flattened(body)) for body in bodies)) > MAX_LITERALS:
            message = f"the rule has {size:,} conditions, and the limit is {MAX_LITERALS}"
            raise PrmkbError(message, heads[0].atom.place, "give some of them a predicate of their own.")
        self._read.append(Clause(tuple(heads), tuple(bodies)))

    def _add_request(self, tree: Tree, bodies: Sequence[Body]) -> None:
        subject, *state = tree.parts
        is_negated = subject.is_operator("\\+", "not")
        if state and (state[0].kind, state[0].text) == ("word", "none"):  # ProbLog's word for "not observed"
            return
        if state and (state[0].kind != "word" or state[0].text not in ("true", "false")):
            hint = "write evidence(atom, true) or evidence(atom, false)."
            raise PrmkbError("evidence is true or false", self._place(tree), hint)
        atom = self._atom(subject.parts[0] if is_negated else subject, is_read=True)
        is_false = is_negated != (bool(state) and state[0].text == "false")
        self._read.append(Request(atom, tuple(bodies), tree.text == "evidence", is_false))

    def _head(self, tree: Tree) -> Head:
        probability = None
        if tree.is_operator("::"):
            probability, tree = self._probability(tree.parts[0]), tree.parts[1]
        is_negated = tree.is_operator("\\+", "not")
        atom = self._atom(tree.parts[0] if is_negated else tree)
        if (atom.name, len(atom.terms)) in _REQUESTS:
            self._refuse(f"a probability or a negation before {atom.name}", tree)
        return Head(atom, is_negated, probability)

    def _probability(self, tree: Tree) -> Term | Operation | Unknown:
        if tree.kind == "word" and tree.text == "?":
            if self._in_prolog:
                self._refuse("a decision, which ProbLog writes as ?::,", tree)
            return Unknown(tree.start, tree.end, str(self._clause))
        if tree.kind == "call" and tree.text == "t":
            if len(tree.parts) != 1:
                message = "a probability that is learned for each value of a variable is not read"
                hint = "write the rule once for each value, with t(_) before each."
                raise PrmkbError(message, self._place(tree), hint)
            guess = self._probability(tree.parts[0])
            number = float(guess.text) if isinstance(guess, Constant) else None
            return Unknown(tree.start, tree.end, str(self._clause), number)
        if tree.is_operator("/") and all(each.kind == "number" for each in tree.parts):
            above, below = (float(each.text) for each in tree.parts)
            if below and math.isfinite(above / below):  # so a fact stays one, and is read with the others
                return Constant(repr(above / below))
        return self._expression(tree)

    def _bodies(self, tree: Tree) -> list[Body]:
        """Return the conjunctions of which some conditions are the disjunction."""
        if tree.is_operator(";", ","):
            parts = list(map(self._bodies, tree.parts))
            sizes = list(map(len, parts))
            if (sum(sizes) if tree.text == ";" else math.prod(sizes)) > MAX_ALTERNATIVES:
                message = f"the rule has over {MAX_ALTERNATIVES} alternatives"
                raise PrmkbError(message, self._place(tree), "give some of them a predicate of their own.")
            if tree.text == ";":
                return [*chain(*parts)]
            return [tuple(chain(*each)) for each in product(*parts)]
        if tree.is_operator("\\+", "not"):
            return [tuple(self._negated(body, self._place(tree)) for body in self._bodies(tree.parts[0]))]
        if self._in_prolog and tree.is_operator("\\==", *TERM_ORDER):
            left, right = map(self._term, tree.parts)
            return [(Comparison(tree.text, left, right, self._place(tree)),)]
        if tree.is_operator("is", *COMPARISONS):
            return [self._comparison(tree)]
        if tree.kind == "word" and tree.text in ("true", "fail", "false"):
            return [() if tree.text == "true" else (truth(False, self._place(tree)),)]
        if self._in_prolog and tree.kind == "call" and (tree.text, len(tree.parts)) == ("between", 3):
            low, high, result = map(self._term, tree.parts)
            return [(Arithmetic(result, Operation("between", (low, high)), self._place(tree)),)]
        return [(self._atom(tree, is_read=True),)]

    def _negated(self, body: Body, place: Location) -> Literal:
        if self._in_prolog and body:  # what that is depends on which variables have values
            return Count((), body, "<", Constant("1"), place)
        return negated(body, place)

    def _comparison(self, tree: Tree) -> Body:
        (left, right), place = tree.parts, self._place(tree)
        operator = _SPELLINGS.get(tree.text, tree.text)
        if right.kind == "aggregate":
            left, operator, right = right, MIRRORED.get(operator, operator), left
        if right.kind == "aggregate":
            hint = "name one first: N = count(...), count(...) > N."
            raise PrmkbError("two counts are compared", place, hint)
        before = list[Literal]()
        if left.kind == "aggregate":
            operator = {"is": "=", "==": "=", "=:=": "=", "=\\=": "!="}.get(operator, operator)
            aggregate = self._aggregate(left, operator, self._result(right, before))
            return (*before, aggregate)
        is_arithmetic = bool(left.parts or right.parts) and not self._in_prolog
        if operator == "is" or (operator == "=" and is_arithmetic and not left.parts):
            value = self._expression(right)
            operation = value if isinstance(value, Operation) else Operation("+", (value,))
            return (Arithmetic(self._term(left), operation, place),)
        if operator in ("=", "==", "!=") and not is_arithmetic:
            return (Comparison(operator, self._term(left), self._term(right), place),)
        operator = {"=": "=:=", "==": "=:=", "!=": "=\\="}.get(operator, operator)
        comparison = Comparison(operator, self._result(left, before), self._result(right, before), place)
        return (*before, comparison)

    def _result(self, tree: Tree, before: list[Literal]) -> Term:
        """Return a term for one side of a comparison. Any arithmetic for it is added to `before`."""
        if not isinstance(value := self._expression(tree, is_compared=True), Operation):
            return value
        result = Variable(f"{UNNAMED_RESULT}{next(self._fresh)}")
        before.append(Arithmetic(result, value, self._place(tree)))
        return result

    def _aggregate(self, tree: Tree, operator: str, bound: Term) -> Count:
        place, terms = self._place(tree), list(map(self._term, tree.parts[:-1]))
        counted = tuple(dict.fromkeys(each for each in terms if isinstance(each, Variable)))
        if not all(isinstance(each, Variable) for each in terms):
            hint = "a variable starts with a capital, as in count(S : Server(S))."
            raise PrmkbError(f"a {tree.text} needs variables before its colon", place, hint)
        first, *others = bodies = self._bodies(tree.parts[-1])
        if others:
            named = [each for each in variables_of([*chain(*bodies)]) if not each.name.startswith("_")]
            name = f"either {next(self._fresh)} in {self._path.encode().hex()}"
            either = Atom(name, tuple(dict.fromkeys([*counted, *named])), place)
            self._add_clause([Head(either, False, None)], bodies)
            first = (either,)
        return Count(counted, first, operator, bound, place, tree.text)

    def _expression(self, tree: Tree, is_compared: bool = False) -> Term | Operation:
        if tree.kind == "aggregate":
            hint = f"name it first, as in N = {tree.text}(...), M is N + 1."
            raise PrmkbError(f"a {tree.text} stands within arithmetic", self._place(tree), hint)
        if self._in_prolog and tree.kind == "word" and tree.text in _NUMBERS:
            return Constant(repr(_NUMBERS[tree.text]))
        if not tree.parts:
            term = self._term(tree)
            if isinstance(term, Constant) and not is_number(term.text) and not is_compared:
                hint = "put text that has signs such as - in quotes."
                raise PrmkbError(f"{term.text!r} is not a number", self._place(tree), hint)
            return term
        operations = PROLOG_OPERATIONS if self._in_prolog else OPERATIONS
        if (tree.text, len(tree.parts)) not in operations:
            known = ", ".join(dict.fromkeys(name for name, _ in operations))
            message = f"the function {tree.text}/{len(tree.parts)} is not read"
            raise PrmkbError(message, self._place(tree), f"arithmetic has {known}.")
        return Operation(tree.text, tuple(map(self._expression, tree.parts)))

    def _atom(self, tree: Tree, is_read: bool = False) -> Atom:
        if tree.kind == "operator":
            names = {"->": "if-then-else (->)", ":": "a module or a scope (:)"}
            self._refuse(names.get(tree.text, f"the operator {tree.text} in this place"), tree)
        if self._in_prolog and tree.text[0] == "'":
            return Atom(self._quoted_name(tree), tuple(map(self._term, tree.parts)), self._place(tree))
        if tree.kind not in ("word", "call") or tree.text == "?":
            raise PrmkbError(f"{tree.text} is no atom", self._place(tree), "write one like near(A, B).")
        if tree.text[0] in "'\"":
            self._refuse(f"the quoted predicate {tree.text}", tree)
        if self._in_prolog and tree.kind == "word" and _is_variable(tree.text):
            self._refuse(f"the meta-call of the variable {tree.text}", tree)
        is_meta_call = tree.text in _META_CALLS and any(each.parts for each in tree.parts)
        if is_read and is_meta_call:
            self._refuse(f"the meta-call {tree.text}/{len(tree.parts)}", tree)
        return Atom(tree.text, tuple(map(self._term, tree.parts)), self._place(tree))

    def _quoted_name(self, tree: Tree) -> str:
        """Return the name of a predicate in quotes. It keeps them, unless it needs none."""
        if not re.fullmatch(PREDICATE, tree.text):
            message = f"the quoted predicate {tree.text} is not read"
            raise PrmkbError(message, self._place(tree), "a name has only letters, digits, blanks, _ and -.")
        bare = tree.text[1:-1]
        if bare in ("query", "evidence"):
            self._refuse(f"the built-in {bare} in quotes", tree)
        return bare if bare.isidentifier() and not _is_variable(bare) else tree.text

    def _term(self, tree: Tree) -> Term:
        if tree.kind in ("word", "number", "text") and tree.text in self._constants:
            return self._constants[tree.text]
        if tree.kind not in ("word", "number", "text") or tree.text == "?":
            if tree.kind == "operator" and not self._in_prolog:
                hint = "name the result first, as in M is N + 1; or put text that has such signs in quotes."
                raise PrmkbError(f"an argument has the operator {tree.text}", self._place(tree), hint)
            self._refuse(f"the compound term {tree.text}/{len(tree.parts)}", tree)
        if tree.text == "_":
            return Variable(f"_ {next(self._fresh)}")
        if tree.kind == "word" and _is_variable(tree.text):
            return Variable(tree.text)
        text = constant_text(tree.text, self._in_prolog)
        if self._in_prolog and tree.kind != "number":
            earlier = self._spellings.setdefault(text, tree.text)
            if earlier != tree.text:
                message = f"ProbLog takes {earlier} and {tree.text} for two constants, and Prolog for one"
                raise PrmkbError(message, self._place(tree), "spell both alike, or rename one.")
        return self._constants.setdefault(tree.text, Constant(text))

    def _undefined(self) -> list[Atom]:
        """Return the first atom of each predicate that the file reads and does not define."""
        clauses = [each for each in self._read if isinstance(each, Clause)]
        defined = {head.atom.signature for each in clauses for head in each.heads} | BUILT_IN
        literals = [literal for each in self._read for body in each.bodies for literal in body]
        atoms = [each for each in flattened(literals) if isinstance(each, Atom)]
        atoms += [each.head for each in self._read if isinstance(each, Request)]
        first = {atom.signature: atom for atom in reversed(atoms) if atom.signature not in defined}
        return list(reversed(first.values()))

    def _place(self, tree: Tree) -> Location:
        return Location(self._path, tree.line)

    def _refuse(self, what: str, tree: Tree) -> NoReturn:
        raise PrmkbError(f"{what} is not read", self._place(tree), BEYOND)


def _is_variable(word: str) -> bool:
    return word[0] == "_" or word[0].isupper()
