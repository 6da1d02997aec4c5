"""Hierarchical Bayesian fits of any model, by Markov chain Monte Carlo."""
