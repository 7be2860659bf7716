"""Processes in a version's checkout, seen from our side."""
