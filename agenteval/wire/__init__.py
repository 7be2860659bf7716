"""Each model API's requests, replies and streams."""
