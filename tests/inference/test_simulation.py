"""Approximate answers for logic, against sums over the number of failures."""

import math

import pytest

import prmkb

TRAINS = 12

pytestmark = pytest.mark.filterwarnings("ignore:.*too wide to check")


def tree(folder, prob):
    """The top event is that at least four of the trains fail, by their own fault or by one that all share."""
    lines = [f"  boolean shared {{ [{1 - prob**4!r}, {prob**4!r}] }};"]
    for k in range(TRAINS):
        lines += [
            f"  boolean own{k} {{ [{1 - prob!r}, {prob!r}] }};",
            f"  boolean train{k} = or([own{k}, shared]);",
        ]
    top = f"  boolean top = atleast(4, [{', '.join(f'train{k}' for k in range(TRAINS))}]);"
    (folder / "tree.o3prm").write_text("\n".join(["class Plant {", *lines, top, "}"]))
    return prmkb.open(folder / "tree.o3prm")


@pytest.mark.parametrize("prob", [0.2, 0.01, 1e-3])
def test_the_truth_is_within_a_margin_smaller_than_the_estimate(prob, tmp_path):
    kb, options = tree(tmp_path, prob), {"approximate": True, "max_table": 4, "seconds": 0.2}
    own = sum(math.comb(TRAINS, k) * prob**k * (1 - prob) ** (TRAINS - k) for k in range(4, TRAINS + 1))
    top = prob**4 + (1 - prob**4) * own
    first = sum(
        math.comb(TRAINS, k) * prob**k * (1 - prob) ** (TRAINS - k) * k / TRAINS for k in range(4, TRAINS + 1)
    )
    first = (prob**5 + (1 - prob**4) * first) / top
    for name, truth, given in (("top", top, {}), ("own0", first, {"top": True})):
        result = kb.query(name, given=given, **options)
        assert not result.exact
        assert abs(result[name]["true"] - truth) <= result.margins[name] <= result[name]["true"] / 2
