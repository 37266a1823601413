question: Does the output deal with every part of the request?
levels:
  1: It leaves the main question or task untouched.
  2: It deals with the main question or task, but skips another part of the request.
  3: It deals with every question and task in the request.
