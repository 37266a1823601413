name: instruction-following
description: Whether an output does what its prompt says. Needs input and output, or messages.
criteria:
  - name: task
    question: Does the output carry out the task that was set?
    weight: 2
    floor: 2
    levels:
      1: It refuses, or carries out a different task.
      2: It starts the task that was set, but leaves a requested part undone.
      3: It carries out every requested part of the task.
  - name: constraints
    question: >-
      Does the output obey each stated constraint on format, length, language, style and content?
      This does not apply if none was stated.
    weight: 2
    floor: 3
    optional: true
    levels:
      1: It breaks two or more of the stated constraints.
      2: It breaks exactly one of the stated constraints.
      3: It obeys every stated constraint.
  - name: unrequested_content
    question: Does the output add material that was not asked for?
    best: no
    levels:
      yes: It adds a preamble, commentary or further content beyond the request.
      no: It holds only what was requested.
