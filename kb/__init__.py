"""A knowledge base for probabilistic relational models.

with prmkb.open("dc.duckdb") as kb:
    kb.load("fixtures/datacenter")
    kb.query("Rack.dark", given={"Server[7].ping": "false"})["Rack[1].dark"]["true"]
"""

import lazy_loader

# The public names are those of __init__.pyi. Each is imported when it is first used, for a quick start.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
