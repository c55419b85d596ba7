# Every client should read this as "Déjà vu ☃".
steps:
  - output: Déjà vu ☃
    insert: {at: response.created, event: {type: response.from_the_future}}
    framing: {newline: "\r\n", event_line: false, multiline: true, comments: true, done: true}
    split: {character: true}
    times: always
