"""The parts of one growing tree. `ppfdt._core` puts them together."""
