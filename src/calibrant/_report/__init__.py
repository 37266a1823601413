"""Showing figures to people and to CI: terminal, HTML, Markdown, JUnit and tables."""
