"""Tables as people save them, read as text keys (docs/files.md)."""
