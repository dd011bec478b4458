"""The revision of a knowledge base tells every write, whoever made it."""

import time

import pytest

import prmkb
from prmkb.store.file.storage import File, Memory
from tests.commands import DATACENTER


@pytest.fixture(params=["file", "memory"])
def storage(request, tmp_path):
    storage = File(tmp_path / "kb.duckdb", 5) if request.param == "file" else Memory()
    prmkb.KnowledgeBase(storage).load(DATACENTER)
    return storage


def revision(storage):
    with storage.reading() as database:
        assert database.execute("SELECT structure_revision, revision FROM prmkb") == [database.revision]
        assert storage.current() in (None, database.revision)
        return database.revision


def test_only_a_committed_write_gives_a_new_revision(storage):
    first = revision(storage)
    with storage.writing(keep=False):
        pass
    with pytest.raises(ZeroDivisionError), storage.writing():
        raise ZeroDivisionError
    with storage.writing(findings_only=True) as database:
        assert database.revision == first
    second = revision(storage)
    assert second == database.next_revision and (second[0], second[1] != first[1]) == (first[0], True)
    with storage.writing():
        pass
    assert not set(revision(storage)) & set(second)
    storage.close()
    assert storage.current() is None


def test_its_own_write_is_known_at_once(storage):
    with storage.writing() as database:
        pass
    assert storage.current() == database.next_revision == revision(storage) == storage.current()


def test_a_write_by_another_is_never_missed(tmp_path):
    other, storage = prmkb.open(tmp_path / "kb.duckdb"), File(tmp_path / "kb.duckdb", 5)
    other.load(DATACENTER)
    for pause, state in [(0.03, "true"), (0, "false"), (0.03, "true")]:
        time.sleep(pause)
        seen = revision(storage)
        assert not pause or storage.current() == seen
        other.observe(f"Server[7].ping={state}")
        assert storage.current() is None
