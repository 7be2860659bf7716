"""From "it regressed" to the commit (`bisect`) and the line (`blame`). No I/O: see `trials` for the interface."""
