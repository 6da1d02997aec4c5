"""Behavioural tasks: what their trials hold and what is measured on them."""
