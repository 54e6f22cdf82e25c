"""The demo: one scene per system, each running the commands that a user would."""
