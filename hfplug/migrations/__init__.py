"""Open what earlier releases stored. These modules run only when old data is met."""
