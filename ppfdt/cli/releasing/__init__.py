"""The owner's side: design a noise, and let rows or counts leave under it."""
