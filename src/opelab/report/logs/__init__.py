"""What an evaluation of a user's log says: in words, tables and a page."""
