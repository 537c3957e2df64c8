"""Datasets, models and seeding that several labs share.

Random values come from `seeding.create_generator`, since all sessions' threads share torch's global RNG.
"""
