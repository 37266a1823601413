name: faithfulness
description: The share of an output's claims that its sources support. Needs context and output.
criteria:
  - name: faithfulness
    claims: context
