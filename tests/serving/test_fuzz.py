"""Malformed and ill-typed requests to every verb and every part of the page get an answer or a refusal."""

import json
import os
import random
import re
from dataclasses import fields

import pytest

import prmkb
from prmkb.knowledge_base import METHODS
from prmkb.serving import calls
from prmkb.serving.arguments import forms_of, takes_list
from prmkb.serving.page.parts import PARTS
from prmkb.serving.page.scene import Asked
from prmkb.serving.policy import Policy
from tests.conftest import ROOT
from tests.serving.client import serving

SEEDS = range(int(os.environ.get("PRMKB_FIRST_SEED", "0")), int(os.environ.get("PRMKB_SEEDS", "1")))
VERBS = [verb for verb in METHODS.values() if calls.is_served(verb, Policy(may_write=True))]
VARIABLES = {
    "waterworks": ("Pump", "A", "worn", "true"),
    "pumps": ("Pump", "a", "health@3", "worn"),
}
NUMBERS = [0, 1, 2, 3, -1, 0.5, -0.0, 1e-320, 1e299, 10**6, 2**31 - 1, 2**63, 10**400]
SIGNS = [
    *"[]().,=~@|*?'\"\\%{}#+-_ \né²٣💧",
    "..",
    "?-",
    ":-",
    "\\+",
    "nan",
    "inf",
    "1e999",
    "9" * 30,
    "x" * 300,
]
FOR_THE_COMMAND_LINE = re.compile(r"(?<!prmkb serve)\s--[a-z]|\bor (name )?a file|prmkb-request|Traceback")


class Requests:
    """Draws requests that are nearly right, so that most get past the first check."""

    def __init__(self, seed, cls, id_, attribute, state):
        self._rng = random.Random(seed)
        name, bare = f"{cls}[{id_}].{attribute}", attribute.partition("@")[0]
        self._objects = [{name: state}, {cls: [{"id": id_, bare: state}]}, [{name: state}], {name: [1, 2]}]
        self._names = [name, f"{cls}.{attribute}", f"{cls}[{id_}]", cls, bare, "id", "time"]
        findings = [f"{name}={state}", f"{cls}.{attribute}={state}", f"{name}~1,2", f"{name}={state}|{state}"]
        self._texts = {
            "TARGET": self._names[:2],
            **dict.fromkeys(["FINDING", "GOAL", "TARGET=STATE"], findings),
            "SQL": ["FROM result", "FROM input"],
            "STATEMENT": ["FROM Pump", "SELECT 1e308 * 10, [1], {a: 1}, now(), 'x'::BLOB FROM evidence"],
            "TEXT": [f"?- {cls}(P).", f"p(X) :- {cls}.{bare}(X, {state}). ?- count(X : p(X)) > 0."],
            "TIME": ["3", "+2", "1..4", "last", "2026-01-31"],
            "SIZE": ["100MB", "1"],
        }
        self._any_text = [*self._names, *(text for some in self._texts.values() for text in some)]

    def to_verb(self, verb):
        served = [each for each in verb.parameters if forms_of(each)]
        chosen = [each for each in served if each.is_argument or self._rng.random() < 1.5 / len(served)]
        return {each.name: self._value(each) for each in chosen}

    def to_part(self):
        names = self._rng.sample([field.name for field in fields(Asked)], 2)
        asked = {name: [self._spoilt(self._rng.choice([*self._any_text, "map", "groups"]))] for name in names}
        return self._spoilt({"about": self._names[2:3], **asked}, 0.2)

    def _value(self, parameter):
        texts = self._texts.get(parameter.option.metavar, self._any_text)
        options = [*texts, *texts, *self._objects, *NUMBERS, True, "sql", "numpy", "ve", "pd"]
        fitting = [each for each in options if any(form.fits(each) for form in forms_of(parameter))]
        count = self._rng.choice([1, 1, 1, 0, 2])
        values = self._rng.choices(fitting, k=count) if takes_list(parameter) else self._rng.choice(fitting)
        return self._spoilt(values)

    def _spoilt(self, value, chance=0.4):
        rng = self._rng
        if rng.random() > chance:
            return value
        if not value or rng.random() < 0.25 or not isinstance(value, str | list | dict):
            return rng.choice([None, True, "", [], {}, [[]], [{}], [None], {"": ""}, [value], *NUMBERS[:7]])
        if isinstance(value, str):
            place = rng.randrange(len(value) + 1)
            return value[:place] + rng.choice(SIGNS) + value[place + rng.choice([0, 1, 99]) :]
        if isinstance(value, list):
            return [self._spoilt(each, 0.8) for each in value]
        return {str(self._spoilt(name, 0.2)): self._spoilt(each, 0.8) for name, each in value.items()}


def replies(client, requests, rounds):
    for _ in range(rounds):
        bodies = {f"/api/{verb.name}": requests.to_verb(verb) for verb in VERBS}
        bodies |= {f"/page/{part}": requests.to_part() for part in [*PARTS, "box"]}
        for path, body in bodies.items():
            yield path, body, client.request("POST", path, json.dumps(body))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", VARIABLES)
def test_no_request_is_a_fault_of_the_server(name, seed, tmp_path):
    (kb := prmkb.open(tmp_path / "served.duckdb")).load(ROOT / "fixtures" / name)
    statuses = set()
    with serving(kb, may_write=True, seconds=1, memory="200MB") as client:
        for path, body, reply in replies(client, Requests(seed, *VARIABLES[name]), rounds=3):
            statuses.add(reply.status)
            assert reply.status != 500, (path, body)
            if reply.status != 200:
                assert not FOR_THE_COMMAND_LINE.search("{error} {hint}".format(**reply.body)), (path, body)
    assert {200, 400} <= statuses
