"""Uncertain links. Each is a variable, and the chains through it are rewritten into tables and aggregates
when they are grounded. So no verb and no solver knows of them."""
