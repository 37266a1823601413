question: Do the parts of the output fit together in a logical order?
levels:
  1: It contradicts itself, or most sentences have no link to their neighbours.
  2: It holds one line of thought, with at least one jump or misplaced point.
  3: Each sentence follows from what came before, with no jump or contradiction.
