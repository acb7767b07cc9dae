"""What `train` and `prequential` do with the rows."""
