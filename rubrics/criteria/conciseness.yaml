question: Could the output be shorter without losing information?
levels:
  1: Half or more of it is repetition, preamble or filler.
  2: At least one sentence could be cut with no loss, but less than half of the text.
  3: No sentence could be cut without losing information.
