"""From a ground network to posteriors: factors, an elimination order, a plan, and the engines that run it.

Start at `problem.py`, which says what goes in and what comes out, and then read `variable_elimination.py`.
"""
