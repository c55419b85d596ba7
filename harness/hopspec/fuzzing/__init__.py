"""Exchanges made up by Hypothesis, judged by the general checks."""
