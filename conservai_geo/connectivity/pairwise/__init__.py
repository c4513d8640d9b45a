"""Circuits solved whole: the pairwise, one-to-all, all-to-one and advanced modes."""
