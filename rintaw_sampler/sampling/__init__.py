"""Drawing candidates from any generator, and handing out the marked ones."""
