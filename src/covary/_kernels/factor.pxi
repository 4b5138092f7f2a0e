# Small steps from co-moments to a factor, and from that to a solution.
