"""Business rules: filters, caps, promotions, pins and paging.

`rule_set` checks the form of a caller's rules, and `plan` resolves them against the catalogue, with `matching` for
filters and `caps` for caps. `arrange` then makes lists that obey them.
"""
