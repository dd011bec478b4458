"""A damaged file of any format either loads or raises `PrmkbError`."""

import random
import re
import zipfile

import openpyxl
import pytest

import prmkb
from prmkb.errors import PrmkbError
from prmkb.formats.models import read_model
from prmkb.formats.networks.uai import read_evid
from prmkb.formats.o3prm.requests import read_requests
from tests.commands import DATACENTER
from tests.samples import documented

pytestmark = pytest.mark.filterwarnings("error", "ignore::prmkb.errors.PrmkbWarning")

ROUNDS = 100
STORED_ROUNDS = 12
"""For the files that are checked against a knowledge base, which takes longer."""
ODD = ["", "0", "-1", "1e999", "nan", "9" * 30, "é", "\0", '"', "*", "%", "/*", "prev", "static ", "MARKOV"]
STORED = {
    "Server.csv": 'id,rack,ping\n7,1,false\n"8",Rack[2],\n',
    "Server.tsv": "id\tping\n7\tfalse\n",
    "cases.csv": "ticket;Server[0].ping\na;false\nb;\n",
    "seen.json": '{"Server[7].ping": false, "Rack[0].dark": [0.8, 0.2]}',
    "Service.replicas.sql": "SELECT id, '7' AS replicas FROM instances WHERE class = 'Service'",
}


def damaged(text, generator):
    tokens = re.findall(r"[\w.]+|\s+|.", text)
    solid = [position for position, token in enumerate(tokens) if not token.isspace()]
    for position in generator.sample(solid, generator.choice([1, 1, 2])):
        alike = [token for token in tokens if token[:1].isalnum() == tokens[position][:1].isalnum()]
        tokens[position] = generator.choice(generator.choice([alike or ODD, ODD]))
    return "".join(tokens[: generator.choice([None] * 9 + solid[len(solid) // 2 :][:1])])


@pytest.mark.parametrize(
    "extension", ["o3prm", "o3prmr", "bif", "xmlbif", "net", "xdsl", "dne", "uai", "evid"]
)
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


@pytest.fixture(scope="module")
def kb():
    with prmkb.open(DATACENTER) as kb:
        yield kb


def assert_some_are_refused(read, path, write):
    generator, refused = random.Random(0), 0
    for _ in range(STORED_ROUNDS):
        write(generator)
        try:
            read(path)
        except PrmkbError:
            refused += 1
    assert refused


@pytest.mark.parametrize("name", STORED)
def test_damage_to_tables_findings_and_rules(name, kb, tmp_path):
    readers = {
        "cases.csv": lambda path: kb.batch(path, "Site.outage"),
        "seen.json": lambda path: kb.observe(path, dry_run=True),
    }
    path, read = tmp_path / name, readers.get(name, lambda path: kb.load(path, dry_run=True))
    assert_some_are_refused(
        read, path, lambda generator: path.write_bytes(damaged(STORED[name], generator).encode())
    )


def test_damage_inside_a_workbook(kb, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "Server.xlsx"
    for row in (["id", "ping"], [7, False]):
        book.active.append(row)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}

    def write(generator):
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in parts.items():
                archive.writestr(name, damaged(text, generator) if "sheet1" in name else text)

    assert_some_are_refused(lambda path: kb.observe(path, dry_run=True), path, write)


def test_damage_to_parquet(kb, tmp_path):
    prmkb.write(kb.sql("SELECT '7' AS id, false AS ping"), path := tmp_path / "Server.parquet")
    whole = path.read_bytes()

    def write(generator):
        data = bytearray(whole)
        data[generator.randrange(len(data))] = generator.randrange(256)
        path.write_bytes(data)

    assert_some_are_refused(lambda path: kb.observe(path, dry_run=True), path, write)
