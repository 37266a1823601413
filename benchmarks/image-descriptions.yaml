name: image-descriptions
criteria:
  - name: overall
    question: How good is the output as a description of the image, for a reader who cannot see it?
    levels:
      1: It is wrong about the image, or says nothing useful.
      2: It says too little to picture the image, or much of it is beside the point.
      3: It names the main subject, and leaves out things that matter.
      4: It gives the main subject and most of what matters.
      5: It is right, and gives all that the reader needs.
