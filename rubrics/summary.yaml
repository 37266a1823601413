name: summary
description: Summaries of any document. Needs input (the document) and output; reference is optional.
criteria:
  - name: faithfulness
    claims: input
    weight: 2
    floor: 0.75
  - name: coverage
    question: Does the summary hold the important points of the input document?
    uses: [input, output]
    weight: 2
    floor: 2
    levels:
      1: It misses or misstates the document's main point.
      2: It holds the main point, but omits a decision, result or caveat that a reader needs.
      3: It holds the main point and every decision, result and caveat that a reader needs.
  - from: conciseness
    uses: [output]
  - from: coherence
    uses: [output]
  - name: rouge_l
    metric: rouge_l
    when: reference
    weight: 0  # reported only: overlap rewards wording, not truth
