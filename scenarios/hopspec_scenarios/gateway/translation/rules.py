"""The requirements that every translated exchange is held to."""

from hopspec.requirements import breaks, degraded, must, works

MEANING = "The `semantic` profile: a gateway may re-encode, but loses no meaning"

SERVED = must(
    "translation/served",
    "A request that both protocols can express is translated, and its reply is delivered.",
    source="The declared feature `translation`; Codex 0.177.4 sends these tools and items by default",
    codex=breaks("The turn fails."),
    sdk=breaks("The call raises."),
    fix="Translate every client-run tool and its history. Refuse only what the upstream cannot express.",
)
VALID_UPSTREAM = must(
    "translation/valid-upstream-request",
    "A translated request keeps the rules of the upstream's protocol.",
    source="The OpenAI and Anthropic API references, and the request types of their SDKs",
    codex=breaks("The vendor answers 400. If the cause is in the history, so does every later turn."),
    sdk=breaks("The call raises with the vendor's 400."),
    fix="Put a turn's calls in one message with the results straight after, and fit names and ids to the upstream.",
)
HISTORY_KEPT = must(
    "translation/history-kept",
    "Instructions, messages, images, calls and results reach the upstream in order, each result tied to its call.",
    source=MEANING,
    codex=breaks("The model answers without part of the conversation, and repeats work that it has done."),
    sdk=breaks("The model answers a question that was not asked."),
    fix="Map every item and part. Refuse by name any that has no mapping.",
)
TOOLS_OFFERED = must(
    "translation/tools-offered",
    "Every client-run tool is offered to the model, wherever it was declared, with its parameters.",
    source="Codex 0.177.4, observed: custom tools, namespaces, `additional_tools` and `tool_search`",
    codex=breaks("The model says that it has no tools, or cannot edit files."),
    sdk=breaks("The model never calls the tool."),
    fix="Collect tools from `tools`, `additional_tools` and `tool_search_output`, and offer each as a function.",
)
SETTINGS_KEPT = must(
    "translation/settings-kept",
    "The tool choice, the ban on parallel calls, the output limit and the output schema reach the upstream.",
    source=MEANING,
    codex=degraded("`--output-schema` has no effect, and calls run in parallel where it asked for one."),
    sdk=breaks("The reply ignores a constraint that the caller's code relies on."),
    fix="Map each setting to the upstream's own, or refuse the request.",
)
TEXT_DELIVERED = must(
    "translation/text-delivered",
    "The client gets the upstream's text, whole and once.",
    source=MEANING,
    codex=breaks("It shows a wrong answer, or none, and exits 0."),
    sdk=breaks("It returns text that the model did not write."),
    fix="Forward each delta once, and take from a final event only what the deltas did not bring.",
)
CALLS_DELIVERED = must(
    "translation/calls-delivered",
    "The client gets each of the upstream's calls once, with its own arguments, whole.",
    source=MEANING,
    codex=breaks("It runs a wrong command, or tells the model that the arguments are broken."),
    sdk=breaks("The arguments do not parse, or a call is missing."),
    fix="Keep a buffer for each call, and take from a final event only what the deltas did not bring.",
)
CALLS_RESTORED = must(
    "translation/calls-restored",
    "A call comes back as the kind of tool that was declared, with the declared `name` and `namespace`.",
    source="Codex 0.177.4, observed: a flat name gives `unsupported call`, and a wrapped patch `aborted`",
    codex=breaks("It does not run the call."),
    sdk=breaks("The caller cannot tell which tool was called."),
    fix="Keep a table from each upstream name to its declaration, and undo the mapping on the way back.",
)
ENDING_KEPT = must(
    "translation/ending-kept",
    "The client learns why the reply ended: its natural end, a handoff to tools, the token limit or a filter.",
    source="The `status`, `finish_reason` and `stop_reason` of the three API references",
    codex=breaks("It takes half an answer for the whole."),
    sdk=breaks("The caller uses a cut answer, runs a cut call, or never runs a whole one."),
    fix="Map the limit and the filter first. Only a reply that finished can be a handoff.",
)
FAILURE_SHOWN = must(
    "translation/failure-shown",
    "A reply that fails or is cut upstream ends in the client protocol's error, or in a broken connection.",
    source="openai-python 3.77.0 and anthropic 2.25.0: a stream that just ends raises nothing",
    codex=breaks("It takes half an answer for the whole, and does not retry."),
    sdk=breaks("Half an answer passes for the whole."),
    fix="Write a normal ending only after the upstream has given one.",
)
VALID_REPLY = must(
    "translation/valid-reply",
    "A reply to a Chat or Anthropic client has the shape from which that client's SDK builds a message.",
    source="The stream accumulators of openai-python 3.77.0 and anthropic 2.25.0",
    codex=works(),
    sdk=breaks("The stream helper raises, or builds a wrong message."),
    fix="Number calls and blocks from 0, start each before its deltas, and name every Anthropic event.",
)
