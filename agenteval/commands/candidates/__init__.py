"""What in a repository looks like an agent, found by reading it and never by running it. A module for each shape."""
