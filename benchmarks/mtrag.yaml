name: mtrag
criteria:
  - name: faithfulness
    question: Does the context back what the response states?
    levels:
      1: Its main points are not in the context.
      2: Several of its points are not in the context.
      3: One minor point is not in the context.
      4: Everything that it states is in the context.
  - name: completeness
    question: Does the response give all that the context has on the last question?
    levels:
      1: It gives none of the information that was asked for.
      2: It leaves out much of it.
      3: It leaves out a minor point.
      4: It gives all the information that was asked for.
