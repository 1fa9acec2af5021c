"""`auto`: a sequence of ordinary sweeps and an ensemble, planned to fit a time limit."""
