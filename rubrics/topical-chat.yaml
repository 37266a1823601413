name: topical-chat
description: >-
  The next turn of a casual conversation, on the four scales of the Topical-Chat labels.
  Needs input (the conversation so far), context (a fact that the speaker may use) and output.
# The wording was chosen with the embedded judge on conversations c00 to c19. Report on the others.
criteria:
  - name: naturalness
    question: How does the response read?
    uses: [output]
    levels:
      1: it repeats words or is hard to understand
      2: it is understandable but oddly worded
      3: it is clear, varied and well phrased
  - name: coherence
    question: How well does the response follow on from the last turn of the conversation?
    uses: [input, output]
    levels:
      1: it is off topic or makes no sense
      2: it is loosely related
      3: it is a relevant and sensible reply
  - name: engagingness
    question: How much interesting information does the response give?
    uses: [output]
    levels:
      1: none, it is generic small talk
      2: one minor detail
      3: a lot of specific detail
  - name: groundedness
    question: Does the response mention the fact given in the context?
    uses: [context, output]
    levels:
      0: no, it is about something else
      1: yes, it repeats or paraphrases the fact
