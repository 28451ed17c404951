"""Matches a suspect table to a record's candidates, and turns the matches into weights on them.

Nothing here can see a key, a sign, or which candidates were kept: a test on the imports holds it to that. So any
amount of fitting and choosing is free, and the p-value holds even for a table that is made of the candidates.
"""
