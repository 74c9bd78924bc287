"""Users' files and frames: opened as tables, then read as episodes."""
