"""The fitted tree, and all that reads only it: pruning, explaining, exporting and saving."""
