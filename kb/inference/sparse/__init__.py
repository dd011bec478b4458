"""Elimination on sparse tables, which keep only their heavy rows and prove how much the others can weigh."""
