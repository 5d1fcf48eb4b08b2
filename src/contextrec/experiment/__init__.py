"""Experiments on live traffic: who gets which variant, which list an event belongs to, and what the counts show."""
