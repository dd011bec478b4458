"""The tables and views of a knowledge base, as SQL files."""
