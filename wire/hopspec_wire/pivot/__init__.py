"""What the Chat and Anthropic codecs share. Each protocol maps only to and from Responses, the pivot."""
