"""What the original rows look like, learnt from their noisy reports."""
