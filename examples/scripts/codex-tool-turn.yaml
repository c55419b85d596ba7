# Codex runs one command, and gets a closing message once it sends the result.
steps:
  - when: {item: function_call_output}
    output: The command has run.
    times: always
  - output:
      - reasoning: Listing the folder.
      - {text: Let me look., phase: commentary}
      - {call: exec_command, arguments: {cmd: ls}}
    times: always
