name: translation
description: Translations. Needs input (the source text) and output; reference is optional.
criteria:
  - name: adequacy
    question: Does the output, a translation of the input, carry the same meaning?
    uses: [input, output]
    weight: 3
    floor: 3
    levels:
      1: Most of the meaning is lost, or the text is left untranslated.
      2: The gist survives, but a fact, number, name or negation is changed, dropped or added.
      3: Every fact survives, but a nuance such as emphasis or certainty shifts.
      4: Every fact and nuance survives, and nothing is added.
  - name: fluency
    question: Does the output read as if it had been written in its own language?
    uses: [output]
    levels:
      1: It has errors of grammar or spelling.
      2: It is grammatical, but some phrases are ones that a native speaker would not use.
      3: It is grammatical, and every phrase is idiomatic.
  - name: register
    question: Does the translation keep the formality and the specialist terms of the input?
    uses: [input, output]
    levels:
      no: The formality changes, or a specialist term is rendered loosely or in two different ways.
      yes: The formality matches, and each specialist term has one exact rendering throughout.
  - name: chrf
    metric: chrf
    when: reference
    weight: 0  # reported only: a sound translation may share few words with the reference
