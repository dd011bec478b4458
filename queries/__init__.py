"""The statements that load, ground, prune and multiply, as SQL files."""
