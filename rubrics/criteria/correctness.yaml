question: Does the output reach the same answer as the reference, in whatever words?
uses: [input, reference, output]
levels:
  1: Its main answer conflicts with the reference, or it gives no answer.
  2: Its main answer matches, but a supporting detail of the reference is missing or contradicted.
  3: Its main answer and the supporting details all match the reference.
