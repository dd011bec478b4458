"""Slips of the pen that leave a program valid."""
