"""A learning model for a whole cohort, with the experiment's design in the population's mean."""
