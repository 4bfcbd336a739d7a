"""Work on the graph that holds for every input: inference, folding, clean-up and fusion."""
