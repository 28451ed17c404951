"""Asks a suspect model about a record's candidates, and turns its answers into weights.

Nothing here sees a key, a sign, or which candidates were kept. So the weights of a model that was made without the key
are independent of the signs, and the record's test is as exact for them as for a table's.
"""
