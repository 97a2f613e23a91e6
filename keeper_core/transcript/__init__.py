"""What stored rows mean, on every runtime and release. Pure: it fetches nothing and knows no time."""
