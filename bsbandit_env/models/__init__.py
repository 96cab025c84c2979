"""The kinds of model behind `protocols.Model`, and the world of fixed truths."""
