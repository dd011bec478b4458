"""Slots and parameters that hold from a step on.

`link`, `property`, `variable` and `arc` have what holds in the end. Tables beside them say where earlier
steps differ, so a knowledge base without changes has nothing more to store or to read.
"""
