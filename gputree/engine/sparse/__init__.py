"""The search of a sparse matrix, whose cost follows the stored values.

An *entry* is a stored value other than zero. A *pair* is one feature in one node, and only the pairs that
have entries are searched. A pair's zeros are never listed: their sums are the node's less those of the
entries. Sums are integers, so each candidate gets the very gain that it would get in a dense matrix.
"""
