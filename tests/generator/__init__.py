"""The one generator of random test cases. `cases.py` has its switches."""
