"""All that is stored for one Gateway: the journal, and archives that `grep` and `sha256sum -c` can read."""
