# No criterion has `uses`, so all see the same fields and the embedded judge reads each reply once.
name: demo
description: Replies of a customer-support assistant, with the policy that it was given as context.
criteria:
  - name: accuracy
    question: Does the context back what the reply states?
    weight: 2
    floor: 2
    levels:
      1: At least one statement contradicts the context.
      2: Nothing is contradicted, but it adds a fact or promise that is not in the context.
      3: Every fact and promise is in the context, or it states none.
  - name: resolution
    question: Does the reply answer what the customer asked, whether rightly or wrongly?
    weight: 2
    levels:
      1: It dodges the request or answers something else.
      2: It answers part of the request and leaves part open.
      3: It answers every part of the request.
  - name: tone
    question: Is the reply courteous to the customer?
    floor: 2
    levels:
      1: It blames, mocks or dismisses the customer.
      2: It is civil, but curt or padded with stock phrases.
      3: It is warm and natural, with no padding.
pass:
  threshold: 0.75
