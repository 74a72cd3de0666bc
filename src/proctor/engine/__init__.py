"""Plans and runs a benchmark. Each call is paced, retried, priced, logged and journalled."""
