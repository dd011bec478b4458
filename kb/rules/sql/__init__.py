"""The statements that find the atoms and the ground rules of a program."""
