question: Can the intended reader understand the output on one reading?
levels:
  1: Its main point stays uncertain even after rereading.
  2: Its main point comes through, but a passage is ambiguous or uses an unexplained term.
  3: Each sentence has one plain meaning, and unfamiliar terms are explained.
