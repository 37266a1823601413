name: rag
description: Answers from retrieved passages. Needs input, context and output; document ids are optional.
criteria:
  - from: faithfulness
    weight: 2
    floor: 0.5
  - name: answer_relevance
    question: Does the answer address the question that was asked, whether or not it is true?
    uses: [input, output]
    weight: 2
    floor: 2
    levels:
      1: It is about something else, or declines to answer.
      2: It answers only part of the question, or buries the answer in unrelated material.
      3: It answers the whole question directly, and keeps to it.
  - name: recall_at_k
    metric: recall_at_k
    with: {k: 5}
    when: relevant_ids
