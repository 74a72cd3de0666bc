"""The types that every other layer shares, and the readers of users' files."""
