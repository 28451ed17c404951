"""The methods that score rows and read the evidence back, with all that is tuned."""
