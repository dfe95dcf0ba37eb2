"""Result files -> table -> terminal, HTML, Markdown, JUnit and JSON."""
