"""The slides' experiment on distributed collaborative filtering, with MovieLens in the place of EachMovie."""
