"""The link between objectives and sources: a source describes candidates, and a scorer gives their gains."""
