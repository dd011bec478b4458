"""From the text of rules to plain Datalog, without a look at any model."""
