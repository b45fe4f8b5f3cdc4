"""Times mixmargin beside its peers, and checks each answer beside its time."""
