"""From ground rules to the gates of a circuit."""
