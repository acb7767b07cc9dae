"""Bytes to Arrow batches and back: a reader for each format, on a file or a live pipe."""
