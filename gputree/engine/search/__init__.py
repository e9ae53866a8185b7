"""The searches for each node's best split."""
