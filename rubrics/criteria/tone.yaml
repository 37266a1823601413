question: Does the output treat the user with respect, in a manner that suits the situation?
levels:
  1: It insults, blames, mocks or talks down to the user.
  2: It is civil, but curt, gushing, preachy or at odds with the user's mood.
  3: It is courteous, and matches the user's mood and formality.
