"""Who is told of what, once each: the webhook and the owner's chat."""
