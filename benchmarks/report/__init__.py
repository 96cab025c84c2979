"""Results in words, tables and pictures. One outline is rendered for the terminal, as Markdown and as a web page."""
