"""From a table of trials to tables of fits: what commands, studies and notebooks all call.

`behaviour.fitting` holds the methods, and `behaviour.tasks` what differs between tasks.
"""
