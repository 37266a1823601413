"""The labelling page: a local web page on which people label a random sample, or rounds."""
