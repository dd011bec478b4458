"""Minimal cut sets: the least sets of causes that are enough for a goal."""
