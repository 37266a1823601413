"""Files for CI: JUnit, Markdown and tables."""
