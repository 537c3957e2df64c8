"""Offline HTML reports, and CSV and JSON exports."""
