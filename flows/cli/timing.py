"""The interval-timing simulation."""

COMMANDS = ()
