"""Exact inference: factors, the round planner and the two engines."""
