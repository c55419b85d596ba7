"""One request with the prompt-cache hint that its provider understands."""

import openai

from hopspec_wire import cache_hints


def ask(client: openai.OpenAI, model: str, prompt: str, *, api: str, body: dict, headers: dict, **settings):
    """`settings` are those of `cache_hints.decide`: the mode, the session id, and whether to opt out."""
    host = cache_hints.host_class(str(client.base_url))
    decision = cache_hints.decide(api=api, host=host, body=body, headers=headers, **settings)
    body, headers = decision.apply(body, headers)
    extras = {"model": model, "extra_body": body, "extra_headers": headers}
    if api == "chat":
        return client.chat.completions.create(messages=[{"role": "user", "content": prompt}], **extras)
    return client.responses.create(input=prompt, **extras)
