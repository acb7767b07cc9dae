"""The histogram mixture as it is learnt from rows that each send a few of their columns."""
