"""The shape and the arithmetic of `usage`."""

from hopspec.checks.stream import response_rules as rules
from hopspec.checks.stream.fields import NULL, fault, quoted
from hopspec.checks.stream.findings import Findings
from hopspec.requirements import Effect
from hopspec_wire.jsontext import Json

_TOTALS = ("input_tokens", "output_tokens", "total_tokens")
_DETAILS = {"input_tokens_details": "cached_tokens", "output_tokens_details": "reasoning_tokens"}
_MAX_COUNT = 2**63 - 1  # Codex reads counts into signed 64-bit integers.


def check_usage(response: Json, found: Findings, *, produced: bool, codex: Effect | None) -> None:
    """`produced` says that there was output to pay for. `codex` is given where Codex reads no usage."""
    usage = response.get("usage")
    if usage is None:
        if produced:
            found.note(rules.USAGE_REPORTED, "The response has no usage.", field="usage", codex=codex)
    elif malformed := _malformed(response):
        field, problem = malformed
        path = f"usage.{field}".rstrip(".")
        found.note(rules.USAGE_COUNTS, f"`{path}` {problem}.", field, field=path, codex=codex)
    else:
        _check_details(usage, found)
        if produced and not any(usage[total] for total in _TOTALS):
            found.note(rules.USAGE_REPORTED, "Every count is zero.", field="usage", codex=codex)
        elif wrong := _miscount(usage):
            field, message = wrong
            found.note(rules.USAGE_ADDS_UP, message, field, field=f"usage.{field}", codex=codex)


def _malformed(response: Json) -> tuple[str, str] | None:
    """The first field that keeps Codex from parsing the usage, and what is wrong with it."""
    if problem := fault(response, "usage", dict):
        return "", problem
    usage = response["usage"]
    counts = [(usage, "", total) for total in _TOTALS]
    for group, count in _DETAILS.items():
        if problem := fault(usage, group, dict, NULL):
            return group, problem
        if (details := usage.get(group)) is not None:
            counts.append((details, f"{group}.", count))
            if count == "cached_tokens" and "cache_write_tokens" in details:
                counts.append((details, f"{group}.", "cache_write_tokens"))
    for owner, prefix, count in counts:
        if problem := fault(owner, count, int):
            chat = count not in owner and "prompt_tokens" in owner
            return prefix + count, problem + (": the counts have Chat Completions names" if chat else "")
        if abs(owner[count]) > _MAX_COUNT:
            return prefix + count, "does not fit in 64 bits"
    return None


def _check_details(usage: Json, found: Findings) -> None:
    absent = [group for group in _DETAILS if usage.get(group) is None]
    if not absent and "cache_write_tokens" not in usage["input_tokens_details"]:
        absent = ["input_tokens_details.cache_write_tokens"]
    if absent:
        names = " and no ".join(f"`{name}`" for name in absent)
        found.note(rules.USAGE_DETAILS, f"The usage has no {names}.", absent[0], field=f"usage.{absent[0]}")


def _miscount(usage: Json) -> tuple[str, str] | None:
    input, output, total = (usage[name] for name in _TOTALS)
    cache = usage.get("input_tokens_details") or {}
    counts = {name: usage[name] for name in _TOTALS} | {
        "cached_tokens": cache.get("cached_tokens", 0),
        "cache_write_tokens": cache.get("cache_write_tokens", 0),
        "reasoning_tokens": (usage.get("output_tokens_details") or {}).get("reasoning_tokens", 0),
    }
    for name, count in counts.items():
        if count < 0:
            return name, f"`{name}` is {quoted(count)}."
    cached = counts["cached_tokens"] + counts["cache_write_tokens"]
    if output and not input:
        return "input_tokens", f"`input_tokens` is 0, although {output} tokens were generated."
    if cached > input:
        return "cached_tokens", f"{cached} tokens were read from or written to the cache, of {input} in all."
    if (reasoning := counts["reasoning_tokens"]) > output:
        return "reasoning_tokens", f"`reasoning_tokens` is {reasoning}, but `output_tokens` only {output}."
    if total != input + output:
        return (
            "total_tokens",
            f"`total_tokens` is {total}, but {input} in and {output} out make {input + output}.",
        )
    return None
