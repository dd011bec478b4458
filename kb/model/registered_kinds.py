"""The kinds of attribute that are rewritten, by the name of their function in O3PRM, in lower case.

Each has a file of its own, and one line here, such as `KINDS["majority"] = Majority`.
"""

from prmkb.model.kinds import Kind

KINDS: dict[str, type[Kind]] = {}
