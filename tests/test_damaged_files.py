"""A damaged file of any format either loads or raises `PrmkbError`."""

import random
import re

import pytest

from prmkb.errors import PrmkbError
from prmkb.formats.models import read_model
from prmkb.formats.o3prm.requests import read_requests
from prmkb.formats.uai import read_evid
from tests.samples import documented

pytestmark = pytest.mark.filterwarnings("error", "ignore::prmkb.errors.PrmkbWarning")

ROUNDS = 150
ODD = ["", "0", "-1", "1e999", "nan", "9" * 30, "é", "\0", '"', "*", "%", "/*", "prev", "static ", "MARKOV"]


def damaged(text, generator):
    tokens = re.findall(r"[\w.]+|\s+|.", text)
    solid = [position for position, token in enumerate(tokens) if not token.isspace()]
    for position in generator.sample(solid, generator.choice([1, 1, 2])):
        alike = [token for token in tokens if token[:1].isalnum() == tokens[position][:1].isalnum()]
        tokens[position] = generator.choice(generator.choice([alike or ODD, ODD]))
    return "".join(tokens[: generator.choice([None] * 9 + solid[len(solid) // 2 :][:1])])


@pytest.mark.parametrize("extension", ["o3prm", "o3prmr", "bif", "xmlbif", "net", "xdsl", "uai", "evid"])
def test_damage_raises_no_other_error(tmp_path, extension):
    (tmp_path / "farm.o3prm").write_text(documented("o3prm")[0])
    samples = documented(extension) or ["2 0 1 3 0"]
    read = {"o3prmr": read_requests, "evid": read_evid}.get(extension, lambda path: read_model([path]))
    generator, path = random.Random(0), tmp_path / f"damaged.{extension}"
    rounds, refused = ROUNDS * min(len(samples), 4), 0
    for _ in range(rounds):
        path.write_text(damaged(generator.choice(samples), generator), encoding="utf-8")
        try:
            read(path)
        except PrmkbError:
            refused += 1
    assert 0 < refused < rounds
