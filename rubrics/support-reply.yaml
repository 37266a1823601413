name: support-reply
description: Replies of a customer-support assistant. Needs input, context and output.
criteria:
  - name: accuracy
    question: Does the context back what the reply states?
    uses: [context, output]
    weight: 2
    floor: 2  # a worse level fails the item, whatever the overall
    levels:
      1: At least one statement contradicts the context.
      2: Nothing is contradicted, but a fact or promise is not in the context.
      3: Every fact and promise is in the context.
  - name: resolution
    question: Does the reply answer what the customer asked?
    uses: [input, output]
    weight: 2
    levels:
      1: It dodges the request or answers something else.
      2: It answers part of the request and leaves part open.
      3: It answers every part of the request.
  - name: tone
    question: Is the reply courteous to the customer?
    uses: [input, output]
    floor: 2
    levels:
      1: It blames, mocks or dismisses the customer.
      2: It is civil, but curt or padded with stock phrases.
      3: It is friendly and direct, with no filler.
pass:
  threshold: 0.75
