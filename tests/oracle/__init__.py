"""Small random relational models and their answers by brute force. Nothing here imports prmkb."""
