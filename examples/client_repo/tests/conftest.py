import ssl

import openai
import pytest


@pytest.fixture(scope="session")
def connect():
    """The SDK's client for a base URL. Loading the system's certificates anew would take most of each test."""
    with openai.DefaultHttpxClient(verify=ssl.create_default_context()) as http:
        yield lambda url, key="any": openai.OpenAI(base_url=url, api_key=key, http_client=http, max_retries=0)
