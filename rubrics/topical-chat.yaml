name: topical-chat
description: >-
  The next turn of a casual conversation, on the four scales of the Topical-Chat labels.
  Needs input (the conversation so far), context (a fact that the speaker may use) and output.
criteria:
  - name: naturalness
    question: Does the response read like something a person would say?
    uses: [output]
    levels:
      1: It is garbled, repeats itself or contradicts itself.
      2: It can be understood, but some of the wording is odd.
      3: It is fluent and makes sense, as a person would say it.
  - name: coherence
    question: Does the response follow on from the conversation?
    uses: [input, output]
    levels:
      1: It ignores the last turn or contradicts the conversation.
      2: It keeps to the topic, but does not answer the last turn.
      3: It answers the last turn and carries the conversation on.
  - name: engagingness
    question: Would the response make the other person want to keep talking?
    uses: [output]
    levels:
      1: It is a dull, generic remark that would fit any conversation.
      2: It makes a specific remark, but gives little to reply to.
      3: It offers an interesting fact, opinion or question to reply to.
  - name: groundedness
    question: Does the response use information from the context?
    uses: [context, output]
    levels:
      0: It mentions nothing that the context says.
      1: It mentions something that the context says.
