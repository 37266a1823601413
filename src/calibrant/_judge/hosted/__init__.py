"""The back end for any model that litellm reaches."""
