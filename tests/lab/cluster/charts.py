"""The lab's charts."""

VARIABLES = {}
