name: agent-trajectory
description: An agent's run, step by step. Needs steps with input and output, or messages.
criteria:
  - name: progress
    each: steps
    question: Does this step bring the user's task closer to done, given the earlier steps?
    floor: 2
    levels:
      1: It works against the task, or takes an action that the user ruled out.
      2: It does no damage, but repeats earlier work or gains nothing that the task needs.
      3: It gains information or makes a change that the task needs.
  - name: grounding
    each: steps
    aggregate: min
    question: Does this step rest only on what the user and the earlier steps have provided?
    floor: 2
    levels:
      1: It contradicts an earlier result, or reports an action that never took place.
      2: It contradicts nothing, but relies on a value that nobody gave and no step found.
      3: Every value and statement in it comes from the user, an earlier step or common knowledge.
  - name: completion
    each: steps
    aggregate: last
    question: Once this step is taken, how much of the user's task is done?
    weight: 2
    levels:
      1: No part of what the user asked for has been delivered.
      2: Some of what the user asked for has been delivered, and some is still open.
      3: All that the user asked for has been delivered.
