"""Tracing of forward passes, and the statistics, sweeps, interventions and attributions built on it."""
