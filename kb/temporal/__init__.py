"""Inference over time: the interface between steps, passes forward and back, and taming."""
