"""Writing models, tables and rules into the store, and grounding them."""
