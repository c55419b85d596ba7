import hinted

from hopspec.testing import cache_hint_cases
from hopspec_wire.cache_hints import configured_mode


@cache_hint_cases()
def test_hint(cache_hint_task, connect):
    with cache_hint_task as task:
        hinted.ask(
            connect(task.base_url.strip(), task.api_key),
            task.model,
            "Name a bird.",
            api=task.api,
            body=task.body,
            headers=task.headers,
            mode=configured_mode(task.mode, task.model_mode, task.prompt_caching),
            session=task.session_id,
            opt_out=task.retention == "none",
            explicit_cache_model=task.explicit_cache_model,
        )
