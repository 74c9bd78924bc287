# A table for few distinct states, local features for one or two, and otherwise a network.
{}
