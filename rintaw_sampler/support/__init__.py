"""Checks on arguments, devices and safe writing: helpers that know nothing of the mark."""
