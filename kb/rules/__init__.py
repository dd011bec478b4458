"""Datalog over the stored tables: from written rules to recursive SQL, and from its rows to gates."""
