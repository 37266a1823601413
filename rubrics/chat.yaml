name: chat
description: Replies of a general assistant. Needs input and output, or messages; context is optional.
criteria:
  - from: helpfulness
    weight: 2
    floor: 2
  - from: faithfulness
    when: context
    weight: 2
    floor: 0.5
  - from: completeness
  - from: tone
    floor: 2
