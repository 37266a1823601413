question: >-
  Are the output's statements of fact true, by the sources if any are given and else by established
  knowledge? This does not apply if it states no facts.
optional: true
levels:
  1: A statement on which the answer depends is false or invented.
  2: The statements on which the answer depends are true, but a side detail is false.
  3: No statement of fact is false or invented.
