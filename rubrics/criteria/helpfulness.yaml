question: Can the user act on the output to get what they wanted?
levels:
  1: It gives nothing usable, or following it would set the user back.
  2: It gives only general pointers, and the user must ask again to get started.
  3: It gives a usable answer, but the user must fill a gap or make a small fix.
  4: It gives an answer that the user can apply as it stands.
