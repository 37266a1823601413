name: summeval
description: News summaries, on the four scales of the SummEval data. Needs input (the article) and output.
criteria:
  - name: coherence
    question: Do the summary's sentences build on one another into an organised account of the article's topic?
    uses: [input, output]
    levels:
      1: The sentences are unrelated fragments, and no main topic can be made out.
      2: A topic can be made out, but most sentences do not follow from the one before.
      3: Most sentences connect, with several jumps, repeats or unexplained references.
      4: The sentences connect, apart from one jump, repeat or unexplained reference.
      5: It opens with the main point, and every sentence follows from what came before.
  - name: consistency
    question: Does the article back every fact that the summary states?
    uses: [input, output]
    levels:
      1: Most of its facts are contradicted by the article or absent from it.
      2: The main event is misreported, though most details come from the article.
      3: The main event matches the article, but several details are wrong or invented.
      4: One minor detail is wrong or invented, and the rest matches the article.
      5: Every fact is stated in the article or follows from it.
  - name: fluency
    question: Is each sentence of the summary well formed and easy to read?
    uses: [output]
    levels:
      1: Most sentences are too broken to be understood.
      2: Most sentences can be understood, but at least one is too broken for that.
      3: Every sentence can be understood, but several have grammar errors or missing words.
      4: One sentence has a grammar error or a missing word, and the rest have none.
      5: Every sentence is complete and grammatical.
  - name: relevance
    question: Does the summary keep the article's important points, and only those?
    uses: [input, output]
    levels:
      1: It holds none of the article's important points.
      2: It misses the main point, and holds only secondary ones.
      3: It holds the main point, but misses most other important ones or is mostly side detail.
      4: It holds the main point and most other important ones, with an omission or some side detail.
      5: It holds all the important points, with no side detail or repetition.
