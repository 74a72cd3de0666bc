"""The exit statuses of `script`. A program that fakes one only fails in a different way."""

NO_COMPILE = 101
NO_LOAD = 102
"""The function to call is missing, or the code around it failed."""
RAISED = 103
NO_MEMORY = 104
