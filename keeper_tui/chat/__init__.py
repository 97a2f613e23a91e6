"""The chat: /keeper, as the companion passes it on."""
