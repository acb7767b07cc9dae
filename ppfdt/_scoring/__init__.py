"""The finished model, and all that scores rows with it. Nothing here learns."""
