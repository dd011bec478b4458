"""Findings, from what people state to what is stored."""
