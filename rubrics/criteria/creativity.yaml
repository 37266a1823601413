question: Does the output bring ideas or wording of its own that suit the request?
levels:
  1: It restates the request or relies wholly on stock ideas and phrases.
  2: Its central idea is the predictable one, with at least one fresh detail or image.
  3: Its central idea is unexpected, and still suits the request.
