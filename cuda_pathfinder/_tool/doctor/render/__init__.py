"""Turns a diagnosis into text, JSON and Markdown. Sentences are made only in this package."""
