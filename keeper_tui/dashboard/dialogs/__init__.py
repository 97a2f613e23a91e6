"""The dialogs, which any tab may open."""
