"""Plates: many small components that are built alike, and go through time side by side."""
