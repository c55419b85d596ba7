# A client with sound retries gets the answer on its fourth attempt.
steps:
  - error: {status: 429, code: rate_limit_exceeded, retry_after: 1}
  - cut: before-headers
  - output: This answer is never finished.
    cut: {at: response.output_text.delta, how: close}
  - output: It worked on the fourth attempt.
    times: always
