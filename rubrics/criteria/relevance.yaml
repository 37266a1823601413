question: Does the output keep to what the user asked about?
levels:
  1: Most of it is about something that the user did not ask.
  2: Most of it bears on the request, but at least one passage does not.
  3: Every sentence bears on the request.
